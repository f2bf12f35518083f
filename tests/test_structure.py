"""The shape of the package."""

import ast
import graphlib
import inspect
from importlib.util import resolve_name
from pathlib import Path

import torch

import fastmix
from fastmix.batch.rules import TABLE, Rule
from fastmix.torch import Collate, Loader

ROOT = Path(fastmix.__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "fastmix").rglob("*.py")
}
TREES = {name: ast.parse(path.read_text()) for name, path in FILES.items()}


def imports(module):
    """(module, name) for all that it imports of the package, inside functions too."""
    package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), package)
            for name in (alias.name for alias in node.names):
                yield f"{base}.{name}" if f"{base}.{name}" in FILES else base, name


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_there_is_no_import_cycle():
    graph = {module: {source for source, _ in imports(module)} for module in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


# What each part may import of the others. The longest name that fits a module gives its row.
BASE = {"checks", "compat", "transforms"}
DATA = BASE | {"arrays", "plan", "options"}
CORE = DATA | {"draw", "backends", "batch"}
MAY_IMPORT = {
    "checks": set(),
    "compat": set(),
    "transforms": {"checks"},
    "arrays": BASE,
    "plan": BASE | {"arrays"},
    "options": BASE | {"plan"},
    "draw": DATA,
    "backends": BASE | {"arrays", "plan"},
    "batch": CORE,
    "batch.rules": DATA | {"backends"},
    "plan.public": CORE,
    "compiled": CORE,
    "migrations": CORE,
    "mixup": CORE | {"compiled", "migrations"},
    "backends.trials": {"mixup", "transforms"},
    "batches": CORE | {"mixup", "migrations"},
    "dali": CORE | {"mixup"},
    "torch": CORE | {"mixup", "batches", "migrations"},
    "timm": CORE | {"torch", "migrations"},
}


def test_each_part_imports_only_what_it_may():
    for module in set(FILES) - {"fastmix", "fastmix.__main__"}:
        name = module.removeprefix("fastmix.")
        row = max((row for row in MAY_IMPORT if f"{name}.".startswith(f"{row}.")), key=len)
        parts = {source.split(".")[1] for source, _ in imports(module)}
        assert parts <= MAY_IMPORT[row] | {name.split(".")[0]}, module


def test_a_new_rule_needs_only_a_class_and_a_row(monkeypatch):
    class Partners(Rule):
        def prepare(self, value, index, sizes):
            return value if index is None else value[index]

        def mix(self, plan, own, other):
            return other[plan.partner]

    monkeypatch.setitem(TABLE, "partner's", Partners)
    x, ids = torch.arange(8.0)[:, None], torch.arange(8)
    mix = fastmix.Mixup(fields=("input", "partner's"), pairing="flip")
    for _, partners in [
        mix(x, ids),
        Collate(mix)(list(zip(x, ids, strict=True))),
        Collate(mix, "cpu")(list(zip(x, ids, strict=True))),
        *Loader([(x, ids)], mix),
        *fastmix.Batches((x, ids), mix, 8, shuffle=False),
        torch.compile(mix, fullgraph=True, backend="aot_eager")(x, ids),
    ]:
        assert torch.equal(partners, ids.flip(0))


def test_no_module_uses_anothers_private_members():
    named_tuple = {"_make", "_replace", "_asdict", "_fields"}
    timms_hooks = {"_params_per_batch", "_params_per_elem"}
    for module, tree in TREES.items():
        assert not [name for _, name in imports(module) if is_private(name)], module
        nodes = list(ast.walk(tree))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name)}
        foreign = {node.attr for node in attributes if is_private(node.attr)} - own
        may_look_inside = ".compat" in module or module == "fastmix.migrations"
        assert may_look_inside or foreign <= named_tuple | timms_hooks, (module, foreign)


def test_options_show_in_the_signature_and_in_dir():
    options = list(inspect.signature(fastmix.Mixup).parameters)
    assert options[:2] == ["num_classes", "alpha"] and {*options} < {*dir(fastmix.Mixup())}
