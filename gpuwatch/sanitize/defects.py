"""What a sanitizer found, the same for every language, and the words for it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal, assert_never

from gpuwatch.model.findings import Finding, Location
from gpuwatch.reflect.problems import problem_at

Kind = Literal["race", "uninitialized", "out_of_bounds", "divergent_barrier", "misaligned"]
Action = Literal["read", "write", "atomic", "barrier", "use"]
Space = Literal["shared", "global", "private", ""]

_VERBS: dict[Action, str] = {
    "read": "reads",
    "write": "writes",
    "atomic": "atomically updates",
    "barrier": "waits at",
    "use": "uses",
}
_MEMORY: dict[Space, str] = {
    "shared": "shared memory",
    "global": "a buffer",
    "private": "a private variable",
    "": "memory",
}


@dataclass(frozen=True, slots=True)
class Thread:
    """Coordinates, of up to three axes each. They are empty where a tool does not say."""

    local: tuple[int, ...] = ()  # Within its group.
    group: tuple[int, ...] = ()

    def __str__(self) -> str:
        thread = f"thread {_coordinates(self.local)}" if self.local else "a thread"
        return f"{thread} of group {_coordinates(self.group)}" if self.group else thread


@dataclass(frozen=True, slots=True)
class Access:
    action: Action
    location: Location  # See `locate`.
    thread: Thread = Thread()


@dataclass(frozen=True, slots=True)
class Defect:
    """One example of a defect. Those of one kind, on the same variable and lines, are reported as one."""

    kind: Kind
    # A race has two. A divergent barrier has a thread that waits at it ("barrier") and, if known, one that
    # does not, located at the barrier where it waits instead, or else at the same one. An unwritten value
    # has its read and, if known, the place where it takes effect; or else only that place ("use").
    # The others have one.
    accesses: tuple[Access, ...]
    variable: str = ""  # As the kernel's text names it; empty if unknown.
    space: Space = ""
    element: int | None = None  # The index at fault.
    length: int | None = None  # How many elements the variable has.
    buffer: str | None = None  # The workload's name for the variable, if it is a buffer.
    after: Location | None = None  # For a race, the last barrier that both threads had passed,
    before: Location | None = None  # and the next one. None if there is none, or it is unknown.
    unfenced: bool = False  # A barrier lies between a race's accesses, but does not order their memory.
    count: int = 1  # How many times it happened, at least.
    note: bool = False  # Harmless: writes of one value, or an unwritten value that is read and dropped.
    detail: str = ""  # One more sentence, for what only this route knows.
    sentence: str = ""  # In place of the kind's own, where that does not fit. It may then have one access.


def locate(path: Path, line: int | None) -> Location:
    """Return the place of a line in a user's file, with its text."""
    return problem_at(path, "", line).location


def as_findings(defects: Iterable[Defect]) -> tuple[list[Finding], list[Finding]]:
    """Return the findings and the notes: one for each defect, however many examples of it there are."""
    distinct: dict[object, Defect] = {}
    for defect in defects:
        key = defect.kind, defect.variable, defect.space, frozenset(_lines(defect))
        if (known := distinct.get(key)) is None or (known.note and not defect.note):
            distinct[key] = defect
        elif known.note == defect.note:
            distinct[key] = replace(known, count=known.count + defect.count)
    ordered = sorted(distinct.values(), key=lambda defect: sorted(_lines(defect)))
    return (
        [_finding(defect) for defect in ordered if not defect.note],
        [_finding(defect) for defect in ordered if defect.note],
    )


def _lines(defect: Defect) -> list[tuple[str, int]]:
    return [(access.location.file, access.location.line or 0) for access in defect.accesses]


def _finding(defect: Defect) -> Finding:
    place, *others = dict.fromkeys(replace(access.location, column=None) for access in defect.accesses)
    times = f"Seen {defect.count:,} times." if defect.count > 1 else ""
    message = " ".join(filter(None, [defect.sentence or _sentence(defect), defect.detail, times]))
    return Finding(defect.kind, message[0].upper() + message[1:], defect.buffer, place, related=tuple(others))


def _sentence(defect: Defect) -> str:
    first, second = defect.accesses[0], defect.accesses[-1]
    home = first.location
    does = f"{first.thread} {_VERBS[first.action]} {_target(defect)} on {_line(home, home)}"
    match defect.kind:
        case "race":
            other = "another thread" if second.thread == first.thread else second.thread
            too = f"{other} {_VERBS[second.action]} it on {_line(second.location, home)}"
            same = defect.note and not defect.detail
            harmless = " The value is the same, so no result depends on their order." if same else ""
            return f"{does}, and {too}, {_unordered(defect)}.{harmless}"
        case "uninitialized" if first.action == "use":
            origin = f", which comes from {_target(defect)}" if defect.variable else ""
            return f"on {_line(home, home)}, {first.thread} uses a value that nothing has written{origin}."
        case "uninitialized":
            used = second.location.line != home.line or second.location.file != home.file
            effect = f" The value takes effect on {_line(second.location, home)}." if used else ""
            return (
                f"{does} before anything has written it.{' The value is dropped.' if defect.note else effect}"
            )
        case "out_of_bounds":
            if defect.length is None:
                return f"{does}, outside its bounds."
            return f"{does}, but it has {defect.length:,} element{'' if defect.length == 1 else 's'}."
        case "misaligned":
            return f"{does}, at an address that is not aligned for the type."
        case "divergent_barrier" if len(defect.accesses) == 1 and first.thread == Thread() and defect.detail:
            return f"the threads of a group may not all reach the barrier on {_line(home, home)}."
        case "divergent_barrier":
            rest = "others of its group do not"
            if len(defect.accesses) > 1:
                elsewhere = f"waits at the one on {_line(second.location, home)}"
                rest = f"{second.thread} {'does not' if second.location == home else elsewhere}"
            return f"{first.thread} waits at the barrier on {_line(home, home)}, but {rest}."
        case _:
            assert_never(defect.kind)


def _target(defect: Defect) -> str:
    if not defect.variable:
        return _MEMORY[defect.space]
    name = defect.variable if defect.element is None else f"{defect.variable}[{defect.element}]"
    if defect.space in ("shared", "private"):
        return f"{defect.space} `{name}`"
    renamed = defect.buffer not in (None, defect.variable)
    return f"`{name}` (the buffer '{defect.buffer}')" if renamed else f"`{name}`"


def _unordered(defect: Defect) -> str:
    first, second = defect.accesses[0], defect.accesses[-1]
    if first.thread.group != second.thread.group:
        return "and nothing orders the two groups"
    if defect.unfenced:
        return f"and no barrier between them orders {_MEMORY[defect.space]}"
    if defect.after and defect.after == defect.before:
        again = _line(defect.after, first.location)
        return f"with no barrier between (both come between two passes through the one on {again})"
    barriers = [
        f"{side} the one on {_line(barrier, first.location)}"
        for side, barrier in (("after", defect.after), ("before", defect.before))
        if barrier
    ]
    return "with no barrier between" + (f" (both come {' and '.join(barriers)})" if barriers else "")


def _line(location: Location, home: Location) -> str:
    """Name a line, and its file if that is not the finding's own."""
    if location.line is None:
        return f"an unknown line of {PurePosixPath(location.file).name}"
    elsewhere = "" if location.file == home.file else f" of {PurePosixPath(location.file).name}"
    return f"line {location.line}{elsewhere}"


def _coordinates(axes: tuple[int, ...]) -> str:
    while len(axes) > 1 and axes[-1] == 0:
        axes = axes[:-1]
    return str(axes[0]) if len(axes) == 1 else f"({', '.join(map(str, axes))})"
