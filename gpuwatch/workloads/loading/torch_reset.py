"""Undoing what a workload's files did to torch, whose settings and operators are the whole process's."""

import sys
from types import FrameType
from typing import Any

from gpuwatch.workloads.errors import is_users

_REGISTRARS = ("torch.library", "torch._library", "functools", "gpuwatch.worker")
_libraries: list[Any] = []


def note_library(library: Any) -> None:
    """Call it as a `torch.library.Library` is made. Those of installed packages are not made again."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(_REGISTRARS):
        frame = frame.f_back
    if frame and is_users(frame.f_code.co_filename):
        _libraries.append(library)


def reset_torch() -> None:
    if not (torch := sys.modules.get("torch")):
        return
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)
    torch.set_default_device(None)
    torch.set_float32_matmul_precision("highest")
    if "torch._dynamo" in sys.modules:  # What it compiled names globals of modules that are now forgotten.
        torch.compiler.reset()
    # An operator cannot be defined twice, and code that checks first would go on using the old one.
    while _libraries:
        _libraries.pop()._destroy()
