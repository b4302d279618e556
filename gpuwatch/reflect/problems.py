"""What can be wrong with a kernel's text, or with the arguments given to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuwatch.decoding import decode_text
from gpuwatch.errors import suggestion
from gpuwatch.model.findings import Location
from gpuwatch.paths import portable
from gpuwatch.reflect.interface import EntryPoint, Module

REJECTED_BY_BROWSERS = ("non_uniform_barrier", "non_uniform_subgroup_operation", "literal_out_of_range")
PARTIAL_BALLOT = "only the first word of this ballot is used, which misses lanes in subgroups of more than 32"
FLOORED_REMAINDER = (
    "glslang compiles HLSL's fmod() and % on floats to OpFMod, whose result has the divisor's sign and not "
    "the dividend's; if they can differ, write a - b * trunc(a / b)"
)


@dataclass(frozen=True, slots=True)
class Problem:
    message: str
    location: Location


@dataclass(frozen=True, slots=True)
class Hazard:
    """Something in a valid kernel that is undefined, or will not work everywhere."""

    kind: str
    problem: Problem


class CompileError(Exception):
    """The kernel does not compile or validate. It has at least one problem."""

    def __init__(self, problems: Sequence[Problem], log: str = "") -> None:
        super().__init__(tuple(problems), log)
        self.problems = tuple(problems)
        self.log = log

    def __str__(self) -> str:
        return f"{self.problems[0].location}: {self.problems[0].message}"


class NoCompilerError(CompileError):
    """The kernel may be fine: there is nothing here that can compile it."""


class UnknownExtensionError(NoCompilerError):
    """The kernel requires an extension that the compiler does not have, so its cases are skipped."""


class InterfaceError(Exception):
    """What the workload passes or names does not fit the kernel. The message shows both sides."""


def problem_at(path: Path, message: str, line: int | None = None, column: int | None = None) -> Problem:
    """Describe a problem, quoting its source line where the file has one."""
    text = ""
    if line is not None and line > 0:
        try:
            text = decode_text(path.read_bytes(), "replace").split("\n")[line - 1][:500]
        except (OSError, IndexError):
            text = ""
    return Problem(message, Location(portable(path), line, column, text))


def choose_entry(module: Module, wanted: str | None, path: Path) -> EntryPoint:
    """Return the entry point that `wanted` names, or the file's only one."""
    by_name = {entry.name: entry for entry in module.entry_points}
    return by_name[choose_name(list(by_name), wanted, path)]


def choose_name(names: Sequence[str], wanted: str | None, path: Path) -> str:
    if wanted is not None and wanted in names:
        return wanted
    if not names:
        raise InterfaceError(f"{path.name} has no compute entry point")
    if wanted is not None:
        raise InterfaceError(f"{path.name} has no entry point '{wanted}'.{suggestion(wanted, names)}")
    if len(names) > 1:
        raise InterfaceError(
            f"{path.name} has several entry points ({', '.join(names)}); "
            "name one with gw.Kernel(..., entry=...)"
        )
    return names[0]
