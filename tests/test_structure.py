"""The shape of the package."""

import ast
import graphlib
import inspect
from importlib.util import resolve_name
from pathlib import Path

import fastmix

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


def test_a_plan_knows_no_backend():
    assert not [source for source, _ in imports("fastmix.plan") if "backends" in source]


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
