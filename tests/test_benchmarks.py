"""The benchmark runs and checks results. No time is asserted."""

import json
import re
import subprocess
import sys

import pytest

from benchmarks import gpu_check, loaders, measure, report
from benchmarks.workloads import Workload


def test_every_interface_is_checked_timed_and_saved(tmp_path):
    only = "(drop-in|dali.*|loader.*|(collate|workers): uint8|call: all views), cifar"
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "--device",
        "cpu",
        "--rounds",
        "1",
        "--only",
        only,
    ]
    subprocess.run([*command, "--json", tmp_path / "run.json"], check=True, cwd=report.ROOT)
    cells = json.loads((tmp_path / "run.json").read_text())["cells"]
    assert {cell["name"].split(":")[0] for cell in cells} == {
        "call",
        "dali",
        "collate",
        "workers",
        "loader",
    }
    assert all(len(cell["wall"]) > 1 for cell in cells)


def test_whole_loaders_are_timed(tmp_path):
    command = [sys.executable, "-m", "benchmarks.loaders", "--json", tmp_path / "run.json"]
    subprocess.run([*command, "--batches=1", "--size=2", "--rounds=1"], check=True, cwd=report.ROOT)
    timed = json.loads((tmp_path / "run.json").read_text())["loaders"]
    assert {"timm", "fastmix Collate", "DALI, fastmix"} < set(timed)


def test_every_worker_gets_as_many_batches():
    assert [loaders.whole_turns(16, workers) for workers in (1, 8, 15, 31)] == [16, 16, 30, 31]


def test_a_run_with_a_time_limit_goes_on_where_the_last_one_stopped(tmp_path):
    def run(only, seconds):
        options = ["--device=cpu", "--rounds=1", f"--only={only}", f"--seconds={seconds}"]
        command = [sys.executable, "-m", "benchmarks", *options, "--json", tmp_path / "run.json"]
        subprocess.run(command, check=True, cwd=report.ROOT)
        return json.loads((tmp_path / "run.json").read_text())["cells"]

    first = run("collate: uint8, cifar", 600)
    assert run("collate: .*, cifar", 0) == first
    both = run("collate: (uint8|float32), cifar", 600)
    assert both[:1] == first and [cell["name"] for cell in both[1:]] == ["collate: float32, cifar"]


def test_the_gpu_check_has_every_gpu_test():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "gpu"]
    listed = subprocess.check_output(command, cwd=report.ROOT, text=True)
    names = f"{gpu_check.KERNEL_TESTS} {gpu_check.INTERFACE_TESTS} {gpu_check.DALI_TESTS}".split()
    assert set(re.findall(r"^tests/test_(\w+)\.py::", listed, re.M)) == set(names)


def test_a_wrong_result_is_never_timed():
    work = Workload("float32", "cifar")
    x, y = work.batch()
    with pytest.raises(AssertionError, match="off by"):
        measure.check(work, "labels only", (x, work.mixer(alpha=50)(x, y)[1]))


def test_the_docs_hold_the_saved_results():
    for page, text in report.pages().items():
        assert page.read_text() == text, "run python -m benchmarks.report"
