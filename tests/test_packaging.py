"""Installs outside the checkout, with no extra."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_install_carries_the_kernels_and_mixes(tmp_path, how):
    source = tmp_path / "source"
    for name in ("fastmix", "kernels"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if how == "wheel":
        run(sys.executable, "-m", "build", cwd=source)  # Builds the wheel from the sdist.
        (target,) = source.glob("dist/*.whl")
    else:
        for command in ("init", "add .", "-c user.name=test -c user.email= commit -m test"):
            run("git", *command.split(), cwd=source)
        target = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", target, cwd=tmp_path)

    script = """
import numpy as np, fastmix
from fastmix.backends.cuda import source
print(*fastmix.Mixup(2)(np.array([0.0, 4]), [0, 1], plan=fastmix.Plan([1, 0], 0.75))[0])
print(*sorted(path.name for path in source.FOLDER.glob("*.cu*")))
"""
    mixed, kernels = run(python, "-I", "-c", script, cwd=tmp_path).splitlines()
    assert mixed == "1.0 3.0"
    assert kernels.split() == sorted(path.name for path in (ROOT / "kernels").iterdir())
    report = run(python, "-I", "-m", "fastmix", cwd=tmp_path)
    assert report.count("works") == 1 and report.count("run: pip install") == 5


def test_import_brings_nothing_heavy():
    loaded = run(sys.executable, "-c", "import fastmix, sys; print(*sys.modules)", cwd=ROOT).split()
    assert not {"torch", "numba", "cupy", "nvidia", "timm"} & set(loaded)


def test_cupy_for_the_wrong_cuda_is_named(tmp_path):
    wrong = "12" if torch.version.cuda.startswith("13") else "13"
    record = tmp_path / f"cupy_cuda{wrong}x-14.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: cupy-cuda{wrong}x\nVersion: 14.0\n")
    report = run(sys.executable, "-m", "fastmix", cwd=tmp_path)
    assert f"cupy-cuda{wrong}x is installed beside" in report and "pip uninstall" in report


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_the_cuda_extras_ask_only_for_what_a_platform_has(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = list(map(Requirement, project["optional-dependencies"][extra]))

    def on(platform):
        environment = {"sys_platform": platform}
        return " ".join(n.name for n in needs if not n.marker or n.marker.evaluate(environment))

    assert "dali" in on("linux") and "dali" not in on("win32")
    assert "cupy" in on("win32") and not on("darwin")
