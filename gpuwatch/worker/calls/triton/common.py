"""What the hooks for compiled and for interpreted kernels share."""

import traceback
from types import FrameType


def first_cause(error: BaseException) -> BaseException:
    """The interpreter wraps an exception once for each function that it leaves."""
    while error.__cause__:
        error = error.__cause__
    return error


def raising_frame(error: BaseException) -> FrameType:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame


def tf32_sign(kernel: str) -> str:
    return f"tl.dot in {kernel} rounds float32 to TF32, unless it is given input_precision='ieee'"
