"""Errors in a workload file, told with the user's file and line and not our traceback."""

import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from gpuwatch.errors import InputError
from gpuwatch.model.findings import Location
from gpuwatch.paths import PACKAGE, SUITE, portable

_INSTALLED = (PACKAGE, *map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")))
_LIBRARIES = ("<", *(f"{folder}{os.sep}" for folder in _INSTALLED))
_MISUSED_BUFFER = re.compile(r"'Buffer' object|Tensor, not Buffer")


class SourceLine(NamedTuple):
    """A line of Python. Cheap to note; it is looked up only when something goes wrong."""

    file: str
    line: int | None

    def locate(self, column: int | None = None) -> Location:
        linecache.checkcache(self.file)
        text = linecache.getline(self.file, self.line or 0).rstrip()
        return Location(portable(self.file), self.line, column, text)


class WorkloadError(Exception):
    def __init__(self, message: str, place: SourceLine | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.location = place.locate(column) if place else None


class Misfit(WorkloadError):
    """An array does not fit the format that it is declared in, which is an `interface` error."""


class Skipped(BaseException):
    """Ends a case as a skip. Not an `Exception`, so that a workload's own `except` lets it through."""


class NotRun(Skipped):
    """Ends a case that applies here and could not be run, which keeps its session from passing."""


def skip_reason(error: BaseException) -> str | None:
    """Return the reason, if `pytest.skip` or `pytest.xfail` raised this. Either ends a case unjudged."""
    pytest = sys.modules.get("pytest")
    if pytest and isinstance(error, pytest.xfail.Exception):
        return f"expected to fail: {error}" if str(error) else "pytest.xfail"
    return str(error) or "pytest.skip" if pytest and isinstance(error, pytest.skip.Exception) else None


def is_users(file: str) -> bool:
    """Whether a file is a workload or its helper, rather than gpuwatch or a library."""
    return file.startswith(str(SUITE)) or (not is_library(file) and Path(file).exists())


def is_library(file: str) -> bool:
    """Whether a path lies in Python, in gpuwatch or in an installed package."""
    return file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file


def caller() -> SourceLine:
    """Return the line that called into this package."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def definition(function: Callable[..., object], otherwise: SourceLine) -> SourceLine:
    code = getattr(function, "__code__", None)
    return (
        SourceLine(code.co_filename, code.co_firstlineno)
        if code and is_users(code.co_filename)
        else otherwise
    )


def as_workload_error(error: BaseException, otherwise: SourceLine, doing: str = "") -> WorkloadError:
    """Describe an exception from the user's Python, at the last of their lines that it passed."""
    if isinstance(error, WorkloadError) and error.location:
        return error
    if isinstance(error, SyntaxError) and error.filename and is_users(error.filename):
        message = f"{type(error).__name__}: {error.msg}"
        return WorkloadError(message, SourceLine(error.filename, error.lineno), error.offset)
    place = otherwise
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_users(frame.f_code.co_filename):
            place = SourceLine(frame.f_code.co_filename, line)
    if isinstance(error, WorkloadError | InputError):
        return (Misfit if isinstance(error, Misfit) else WorkloadError)(str(error), place)
    raised = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, AttributeError | TypeError) and _MISUSED_BUFFER.search(raised):
        raised += ". A buffer is a handle, and becomes an array as an argument of case.call"
    return WorkloadError(f"{doing} raised {raised}" if doing else raised, place)
