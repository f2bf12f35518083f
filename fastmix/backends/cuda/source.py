"""Where the kernel's source is, and the flags it is compiled with."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[2]
# Inside the package once installed, and beside it in a checkout.
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


def flags(variant: Any) -> tuple[str, ...]:
    """`variant` is a named tuple of macros."""
    return *_common_flags(), *(f"-D{name}={value}" for name, value in variant._asdict().items())


@cache
def _common_flags() -> tuple[str, ...]:
    # CuPy keys its disk cache by the source and the flags, but not by included files.
    headers = b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*.cuh")))
    version = hashlib.sha256(headers).hexdigest()[:16]
    return "--std=c++17", "--fmad=false", f"-I{FOLDER}", f"-DHEADERS_{version}"
