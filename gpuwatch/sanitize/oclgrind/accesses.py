"""The defects behind Oclgrind's reports of races, bounds, alignment, barriers and asynchronous copies."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gpuwatch.model.findings import Location
from gpuwatch.sanitize.defects import Access, Action, Defect, Kind, Space, locate
from gpuwatch.sanitize.oclgrind.reports import Report, Side
from gpuwatch.sanitize.route import NotChecked
from gpuwatch.sanitize.tools.c_text import KernelText
from gpuwatch.sanitize.tools.idioms import Idioms

# After each barrier a group's first thread reads a null pointer, which Oclgrind reports with the barrier's
# line. The address carries the fence's flags.
_MARK = 0xBA00
MARKED_BARRIER = (
    "barrier(flags)",
    "(barrier(flags), (void)(get_local_id(0) | get_local_id(1) | get_local_id(2) "
    f"? 0 : *(volatile __global char *)(size_t)({_MARK} | ((flags) & 3))))",
)
_FENCES: dict[Space, tuple[int, str]] = {
    "shared": (1, "CLK_LOCAL_MEM_FENCE"),
    "global": (2, "CLK_GLOBAL_MEM_FENCE"),
}
_OFFSET_BITS = 48  # Of an address in local memory; the rest numbers the variable.
_BEYOND_ARRAY = re.compile(r"Index \((-?\d+)\) exceeds static array size \((\d+)\)")
_COPIES = ("async_work_group_copy", "async_work_group_strided_copy")
_UNAWAITED = (
    "The kernel ends without waiting for an asynchronous copy, so nothing orders the copy with what follows "
    "it. Pass its event to wait_group_events(); a barrier does not wait for it."
)
_UNEQUAL_COPIES = "The threads of a group do not all make this asynchronous copy with the same arguments."
INVALID_EVENT = "Invalid wait event"
_NOT_PENDING = "wait_group_events() is given an event that no copy returned, or one that was waited for."


class Reader:
    """Of one launch."""

    def __init__(self, text: KernelText, entry: str, in_buffer: Callable[[Defect, int], Defect]) -> None:
        self._text, self._entry, self._in_buffer = text, entry, in_buffer
        self._idioms = Idioms(text, entry)

    def defects(self, reports: Iterable[Report]) -> list[Defect]:
        """Raise `NotChecked` for what cannot be read, unless a defect came before it."""
        defects: list[Defect] = []
        passed: dict[Space, Location] = {}  # The current group's last barrier on each memory, and of all.
        unclosed: list[int] = []  # The races of the current group that no barrier has followed yet.
        group, last = None, None
        for report in reports:
            if report.sides and report.sides[0].thread.group != group:
                group, passed, unclosed = report.sides[0].thread.group, {}, []
            if report.address is not None and report.address & ~3 == _MARK:
                barrier = self.place(report.sides[0])
                for position in unclosed:
                    defects[position] = replace(defects[position], before=barrier)
                passed |= {space: barrier for space, (flag, _) in _FENCES.items() if report.address & flag}
                passed[""] = barrier
                unclosed = []
            elif "data race" in report.headline and len(report.sides) == 2:
                race = self._race(report)
                if len({side.thread.group for side in report.sides}) == 1:
                    race = _after_barriers(race, passed)
                    unclosed.append(len(defects))
                defects.append(race)
            elif beyond := _BEYOND_ARRAY.match(report.headline):
                if last and last.sides == report.sides and defects and defects[-1].kind == "out_of_bounds":
                    defects.pop()  # The same access, in fewer words.
                if int(beyond[2]) > 1 or report.sides[0].space != "global":  # Else a struct's open end.
                    defects.append(self._beyond_array(report, int(beyond[1]), int(beyond[2])))
            elif defect := self._other(report):
                defects.append(defect)
            elif all(each.note for each in defects):
                raise NotChecked(f'Oclgrind cannot run this kernel, and says "{report.headline}"')
            last = report
        return defects

    def place(self, side: Side) -> Location:
        return self._text.place(side.label, side.line) or self._text.somewhere

    def _other(self, report: Report) -> Defect | None:
        if not report.sides:
            return None
        if re.match(r"Invalid (read|write) of size", report.headline):
            return self._stray("out_of_bounds", report)
        if re.search(r"not aligned|^Unaligned", report.headline):
            return self._stray("misaligned", report)
        if report.headline.startswith("Work-group divergence"):
            return self._divergence(report)
        if report.headline == "Work-item finished without waiting for events":
            return self._unawaited(report.sides[0])
        if report.headline == INVALID_EVENT:
            return self._invalid_event(report.sides[0])
        return None

    def _divergence(self, report: Report) -> Defect:
        share = re.search(r"Only (\d+) out of (\d+)", report.text)
        accesses = tuple(self._access(side, "barrier") for side in report.sides[:2])
        detail = f"{share[1]} of {share[2]} reach it." if share else ""
        defect = Defect("divergent_barrier", accesses, detail=detail)
        if "async copy" not in report.headline:
            return defect
        return replace(defect, sentence=_UNEQUAL_COPIES)

    def _unawaited(self, end: Side) -> Defect:
        """Oclgrind names only the kernel's end, so the copy is named if the text has just one."""
        copies = {word[1:3] for word in self._text.in_order(self._entry) if word.text in _COPIES}
        place = self.place(end)
        if len(copies) == 1:
            ((file, line),) = copies
            place = replace(locate(Path(file), line), file=file)
        return Defect("race", (Access("write", place, end.thread),), sentence=_UNAWAITED)

    def _invalid_event(self, side: Side) -> Defect:
        """Drivers let it pass, and if a copy is left without its wait, that has a report of its own."""
        return Defect("race", (self._access(side, "barrier"),), note=True, sentence=_NOT_PENDING)

    def _beyond_array(self, report: Report, index: int, length: int) -> Defect:
        stray = self._stray("out_of_bounds", report)
        if self._text.is_nested(stray.variable):  # Oclgrind does not say which of its indices it was.
            detail = f"One of its indices is {index:,}, into an array of {length:,}."
            return replace(stray, element=None, length=None, detail=detail)
        return replace(stray, element=index, length=length)

    def _stray(self, kind: Kind, report: Report) -> Defect:
        side = report.sides[0]
        action = side.action
        if action != "atomic" and report.headline.startswith("Invalid"):
            action = "write" if re.search(r"write|store", report.headline) else "read"
        return self._named(Defect(kind, (self._access(side, action),)), report)

    def _race(self, report: Report) -> Defect:
        first, second = (self._access(side, side.action) for side in report.sides)
        if first.action == second.action == "read":  # A built-in function or an asynchronous copy writes.
            plain = " load " in report.sides[0].instruction
            first, second = (
                (first, replace(second, action="write"))
                if plain
                else (replace(first, action="write"), second)
            )
        if first.action == "read":
            first, second = second, first
        return self._idioms.excused(self._named(Defect("race", (first, second)), report))

    def _named(self, defect: Defect, report: Report) -> Defect:
        space = report.space or report.sides[0].space
        places = [self.place(side) for side in report.sides]
        names = [
            self._text.variable_at(place, side.column)
            for place, side in zip(places, report.sides, strict=True)
        ]
        if space == "shared":
            names = [
                *(name for name in names if name in self._text.shared_names),
                self._text.shared_on(places),
            ]
        defect = replace(defect, space=space, variable=next(filter(None, names), ""))
        if report.address is None:
            return defect
        if space == "global":
            return self._in_buffer(defect, report.address)
        width = next(filter(None, (side.width for side in report.sides)), None)
        if defect.kind == "race" and width and self._text.is_flat(defect.variable):
            return replace(defect, element=report.address % (1 << _OFFSET_BITS) // width)
        return defect

    def _access(self, side: Side, action: Action) -> Access:
        return Access(action, self.place(side), side.thread)


def _after_barriers(race: Defect, passed: dict[Space, Location]) -> Defect:
    after, last = passed.get(race.space), passed.get("")
    if last and last != after and race.space in _FENCES and not race.note:
        flag = _FENCES[race.space][1]
        return replace(race, unfenced=True, detail=f"The barrier on line {last.line} lacks {flag}.")
    return replace(race, after=after)
