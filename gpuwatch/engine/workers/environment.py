"""The environment that a worker starts in."""

import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpuwatch.comparison.statistics import usable_cores
from gpuwatch.engine.workers.descendants import MARK
from gpuwatch.paths import PACKAGE

# Unless the user has set them.
_TUNING = {
    # After each product, OpenBLAS's threads would spin for 2²⁸ cycles, on cores that other workers need.
    "OPENBLAS_THREAD_TIMEOUT": "18",
    # glibc would return each case's arrays to the system, and the next case would fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


def worker_environment() -> dict[str, str]:
    environment = _TUNING | os.environ | {MARK: os.urandom(16).hex()}
    if "OMP_NUM_THREADS" not in environment:
        # A product waits for its slowest thread, which must not have to share a core with another worker.
        environment.setdefault("OPENBLAS_NUM_THREADS", str(max(usable_cores() - 1, 1)))
    if sys.platform == "linux" and not _has_cache_home():
        environment["XDG_CACHE_HOME"] = _temporary_cache().name
    if sys.platform == "darwin":
        from gpuwatch.devices.vulkan.macos import loader_variables

        environment |= loader_variables(environment)
    if PACKAGE.parent.name not in ("site-packages", "dist-packages"):
        known = environment.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PACKAGE.parent), known]))
    return environment


def _has_cache_home() -> bool:
    """PoCL lists no device if it cannot write a cache, as in a container whose user has no home."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache"))
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
    return os.access(folder, os.W_OK)


@cache
def _temporary_cache() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="gpuwatch-", ignore_cleanup_errors=True)
