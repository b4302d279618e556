"""An exception from a called function, told at the user's line even if Triton has wrapped it."""

import linecache
import re
import traceback

from gpuwatch.workloads.calls import Call
from gpuwatch.workloads.errors import SourceLine, WorkloadError, as_workload_error, is_users

UNTRACEABLE = "torch.compile cannot trace a kernel in Triton's interpreter"
_LONGEST = 1000
_NO_CUDA = re.compile(
    r"not compiled with CUDA|requires CUDA|no NVIDIA driver|No CUDA GPUs|(Expected|must be) an? CUDA",
    re.IGNORECASE,
)


def as_users_error(error: BaseException, call: Call) -> WorkloadError:
    place, message = _last_line(error) or call.place, ""
    if UNTRACEABLE in str(error):  # With `fullgraph=True`, amid a page of advice that does not apply.
        return WorkloadError(UNTRACEABLE, place)
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    while True:
        place = _last_line(error) or place
        if (node := getattr(error, "node", None)) and isinstance(source := getattr(error, "src", None), str):
            place = _line_in_kernel(source, getattr(node, "lineno", 1), place)
            message = getattr(error, "error_message", None) or message
        if not (error.__cause__ and type(error).__module__.startswith("triton.")):
            break
        error = error.__cause__
    if message and hasattr(error, "node"):
        return WorkloadError(f"{call.name} does not compile: {message[:_LONGEST]}", place)
    return WorkloadError(str(as_workload_error(error, place, call.name))[:_LONGEST] + notes[:_LONGEST], place)


def asks_for_cuda(error: BaseException, told: WorkloadError) -> bool:
    """Whether it is what a function for CUDA alone raises on the CPU."""
    asserted = told.location.text if isinstance(error, AssertionError) and told.location else ""
    if ".is_cuda" in asserted or str(told) == UNTRACEABLE or _NO_CUDA.search(str(error)):
        return True
    in_cuda = False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        # What it merely wraps, as a decorator does, is the user's again.
        in_cuda |= f"{frame.f_globals.get('__name__')}.".startswith("torch.cuda.")
        in_cuda &= not is_users(frame.f_code.co_filename)
    return in_cuda


def _last_line(error: BaseException) -> SourceLine | None:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [SourceLine(frame.f_code.co_filename, line) for frame, line in frames]
    return next((each for each in reversed(lines) if is_users(each.file)), None)


def _line_in_kernel(source: str, line: int, launch: SourceLine) -> SourceLine:
    """Triton's compiler counts lines from the kernel's `def`, which is looked for in the launching file."""
    wanted = [text.strip() for text in source.splitlines()[:line]]
    lines = [text.strip() for text in linecache.getlines(launch.file)]
    starts = (start for start in range(len(lines)) if lines[start : start + line] == wanted)
    return next((SourceLine(launch.file, start + line) for start in starts), launch)
