"""The host build again, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from .host_build import COMPILER


def sanitized(*arguments):
    libraries = [
        subprocess.check_output([COMPILER, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    env = {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",
        "FASTMIX_TEST_SANITIZE": "1",
    }
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | env,
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
    )


@pytest.mark.parametrize(
    ("file", "tests"),
    [
        ("gather", "structure or length_of_line or padding or expanded"),
        (
            "backends",
            "many_blocks or layout or short_rows or test_agrees and (uint8 or bfloat16 or float32)",
        ),
    ],
    ids=["gather", "backends"],
)
def test_no_access_is_out_of_bounds(file, tests):
    done = sanitized("-m", "pytest", "-qsx", f"tests/test_{file}.py", "-k", f"host and ({tests})")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


def test_the_sanitizer_would_notice():
    script = """
import numpy as np, fastmix
from tests.host_build import as_cuda_backend
too_long = np.lib.stride_tricks.as_strided(np.ones(4095, np.uint8), (2, 2048), (2048, 1))
with as_cuda_backend():
    fastmix.Mixup(backend="cuda")(too_long)
"""
    assert "heap-buffer-overflow" in sanitized("-c", script).stderr
