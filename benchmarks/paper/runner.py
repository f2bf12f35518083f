"""Runs the jobs that have no outcome yet."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed

import torch
from tqdm import tqdm

from .settings import Job, Probe
from .workspace import Workspace


def with_needs(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, and the networks that probes look at before them."""
    every: list[Job | None] = []
    for job in jobs:
        every += [job.target, job.source, job] if isinstance(job, Probe) else [job]
    return [job for job in dict.fromkeys(every) if job is not None]


def run_missing(jobs: list[Job], workspace: Workspace, workers: int) -> None:
    """Each job has one thread, so that its numbers do not depend on `workers`."""
    missing = [job for job in jobs if not workspace.is_done(job)]
    trainings = [job for job in missing if not isinstance(job, Probe)]
    probes = [job for job in missing if isinstance(job, Probe)]
    with tqdm(total=len(jobs), initial=len(jobs) - len(missing), unit="job", smoothing=0) as bar:
        if workers == 1:
            torch.set_num_threads(1)
            for job in trainings + probes:
                workspace.run(job, progress=True)
                bar.update()
            return
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
        try:
            for stage in (trainings, probes):
                for future in as_completed([pool.submit(workspace.run, job) for job in stage]):
                    future.result()
                    bar.update()
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would only move it to the next job.
    torch.set_num_threads(1)
