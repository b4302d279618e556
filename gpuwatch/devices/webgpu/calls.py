"""Calling wgpu-native through the wgpu package's cffi layer, and translating its errors.

The package's classes spend tens of microseconds on a command and hand each wait to another thread, so
whatever happens per submission goes around them. This is why wgpu is pinned to one minor version.
"""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import _api

from gpuwatch.devices.errors import DeviceError, Failure

ffi: Any = _api.ffi
lib: Any = _api.lib
checked: Any = _api.libf  # The same functions, raising the errors that they report.
NULL: Any = ffi.NULL

_PREAMBLES = ("Validation Error", "Caused by:", "In wgpu", "In a ")


def _parse_types_alone(parser: Any) -> None:
    """For each new type's name, cffi parses all of wgpu's typedefs again, which is half of starting up."""
    declared, parse = parser._declarations, type(parser)._parse

    def with_its_own_typedefs(text: str) -> Any:
        narrowed = copy.copy(parser)
        named = (f"typedef {word}" for word in re.findall(r"\w+", text))
        narrowed._declarations = {name: declared[name] for name in named if name in declared}
        return parse(narrowed, text)

    parser._parse = with_its_own_typedefs


with suppress(AttributeError):  # Another cffi is only slower.
    _parse_types_alone(ffi._parser)


def handle_of(wrapper: Any) -> Any:
    return wrapper._internal


def release(wrapper: Any) -> None:
    """Release now what the package would leave to the garbage collector."""
    wrapper._release()


def plain_message(error: Exception) -> str:
    """Return wgpu's chain of causes on one line, without the names of its own functions."""
    lines = (line.strip() for line in str(getattr(error, "message", error)).splitlines())
    return ": ".join(line for line in lines if line and not line.startswith(_PREAMBLES))


@contextmanager
def failing_as(failure: Failure) -> Iterator[None]:
    try:
        yield
    except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
        message = plain_message(error)
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "Not enough memory" in message:
            failure = Failure.OUT_OF_MEMORY
        elif "device is lost" in message.lower():
            failure = Failure.DEVICE_LOST
        raise DeviceError(failure, message) from None
