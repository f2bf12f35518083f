"""Interrupts, threads, forks, and machines that lack something."""

import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

from fastmix import Mixup
from fastmix.compat import torch as compat
from fastmix.torch import Collate

from .scripts import printed
from .test_collate import assert_consistent, numbered

TWO_THREADS = """
import torch, fastmix
torch.set_num_threads(2)
x, mix = torch.ones(16, 1 << 20), fastmix.Mixup()
"""
ONE_FORK = {"num_workers": 1, "multiprocessing_context": "fork"}
HALF = "import numpy as np, fastmix; print(fastmix.Mixup()(np.ones((4, 64), 'float16')).sum())"


def test_an_interrupt_at_any_moment_is_survived():
    script = """
import random, signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
mix(x)
for _ in range(150):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-2))
        while True:
            mix(x)
    except KeyboardInterrupt:
        pass
print(mix(x).min().round().item())
"""
    assert printed(TWO_THREADS + script) == "1.0"


def test_threads_serve_after_the_main_thread_has_ended():
    script = """
import atexit, threading
def show():
    print(mix(x).min().round().item())
show()
atexit.register(show)
threading.Thread(target=lambda: (threading.main_thread().join(), show())).start()
"""
    assert printed(TWO_THREADS + script).split() == ["1.0"] * 3


def test_collate_from_several_threads_in_one_worker():
    collate = Collate(Mixup(96))

    def four_at_once(samples):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(collate, [samples[i::4] for i in range(4)]))

    loader = DataLoader(numbered(), 16, collate_fn=four_at_once, **ONE_FORK)
    for batches in [*loader, *loader, *loader]:
        for batch in batches:
            assert_consistent(*batch)


def test_collate_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    for batch in DataLoader(numbered(24), 2, collate_fn=Collate(Mixup(24)), **ONE_FORK):
        assert_consistent(*batch)


def test_a_mixer_needs_no_shared_memory_and_its_switch_still_reaches_a_fork():
    script = """
import multiprocessing.heap, os, fastmix
def read_only(*arguments):
    raise OSError(30, "Read-only file system: '/dev/shm'")
multiprocessing.heap.Arena.__init__ = read_only
mix, (wait, go) = fastmix.Mixup(), os.pipe()
if os.fork() == 0:
    os.read(wait, 1)
    print(mix.enabled)
else:
    mix.enabled = False
    os.write(go, b".")
    os.wait()
"""
    assert printed(script) == "False"


@pytest.mark.parametrize(
    "setting", ["NUMBA_CPU_NAME=generic", "NUMBA_ENABLE_AVX=0", "NUMBA_DISABLE_JIT=1"]
)
def test_numbas_settings_change_no_result(setting):
    assert printed(HALF, **dict([setting.split("=")])) == "256.0"


def test_a_damaged_cache_is_mended_and_a_full_disk_is_survived(tmp_path):
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert printed(full + HALF, PYTHONDONTWRITEBYTECODE="1", **env) == "256.0"
    printed(HALF, **env)
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(b"")
        assert printed(HALF, **env) == "256.0"
        assert file.stat().st_size


@pytest.mark.parametrize("busy_with", ["numba", "numba.cpython.numbers"])
def test_a_fork_while_another_thread_imports_or_compiles(tmp_path, busy_with):
    script = f"""
import os, signal, sys, threading, time, numpy as np, fastmix
x = np.ones((4, 64), np.float32)
threading.Thread(target=fastmix.Mixup(), args=[x]).start()
while {busy_with!r} not in sys.modules:
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(30)
    print(fastmix.Mixup(backend="numba")(x).sum().round(), flush=True)
    os._exit(0)
os.wait()
"""
    assert printed(script, NUMBA_CACHE_DIR=str(tmp_path)) == "256.0"


@pytest.mark.parametrize("pairing", ["shuffle", "flip"])
def test_large_batches_of_varying_size_leave_little_behind(backend, pairing):
    def run(sizes):
        mix = Mixup(pairing=pairing, prob=0.7, seed=0, backend=backend.name)
        for size in sizes:
            mix(torch.ones(size, 4, device=backend.device))

    run(range(100_000, 100_006))
    tracemalloc.start()
    run(range(100_006, 100_018))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1e6


def test_an_old_card_is_not_told_to_upgrade():
    from fastmix.backends.availability import why_too_old

    assert "no package helps" in why_too_old(61, 12)
    assert "for CUDA 12" in why_too_old(70, 13)
    assert not why_too_old(70, 12) + why_too_old(75, 13)


def test_the_backward_pass_is_known_without_torchs_private_name(monkeypatch):
    real = torch._C._current_graph_task_id
    calls = iter([AttributeError, None])

    def gone_at_first():  # torch's public route asks for the same name.
        if error := next(calls):
            raise error
        return real()

    monkeypatch.setattr(torch._C, "_current_graph_task_id", gone_at_first)
    monkeypatch.delattr(torch.utils, "module_tracker")
    assert not compat.in_backward()
