"""Run a script in a process of its own, for what would crash or hang this one."""

import os
import subprocess
import sys
from pathlib import Path


def printed(script, *arguments, **env):
    """`script` is source code, or a file's path."""
    command = [script] if isinstance(script, Path) else ["-c", script]
    done = subprocess.run(
        [sys.executable, *command, *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | env,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.strip()
