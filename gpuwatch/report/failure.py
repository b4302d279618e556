"""The description of a failure. `brief` is the form for a terminal, where the session file is at hand."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from rich.cells import cell_len

from gpuwatch.comparison.wording import tensor_lines
from gpuwatch.model.findings import SANITIZER_KINDS, Finding, Location
from gpuwatch.model.results import CaseResult, Soak
from gpuwatch.report.lines import Line, clip, indented
from gpuwatch.report.names import dims_text, terse_coordinates, workload_title
from gpuwatch.session.failures import FailureGroup, clearest
from gpuwatch.session.pairing import DeviceKey
from gpuwatch.text import count_of, format_seconds, one_line

_BRIEF_TENSORS, _BRIEF_FAULTS, _BRIEF_LOG_LINES = 2, 5, 12
_MOST_FAULTS, _LOG_CHARACTERS = 20, 2000


@dataclass(slots=True, frozen=True)
class FailureReport:
    """One workload's failures, told through an example."""

    group: FailureGroup
    title: str
    extent: str  # How many cases failed, and in what ways.
    account: list[Line]
    repeat: list[Line]  # Apart, so that whoever cuts the account keeps the command.


def describe(group: FailureGroup, labels: Mapping[DeviceKey, str], *, brief: bool = False) -> FailureReport:
    def place(case: CaseResult) -> Line:
        return Line(f"On {labels[case.host, case.device]}, {terse_coordinates(case)}:")

    example = group.example
    clues = [Line((clue, "accent")) for clue in group.clues]
    ordinary = [case for case in group.cases if not case.sanitize and case.status == "fail"]
    account = [] if example.sanitize else clues
    if not example.unloaded:
        kinds = ", ".join(f"{kind} {count}" for kind, count in group.kinds.items())
        title = workload_title(group.source, group.workload)
        extent = f"{len(group.cases):,} of {count_of(group.judged, 'case')} ({kinds})"
        account.append(place(example))
    else:
        title, extent = f"{group.source} could not be loaded", ""
    account += indented(explanation(example, brief=brief))
    # Another kind of fault, or a defect on other lines, is another story, which the example does not tell.
    told = set(map(_story, example.findings))

    def tell(cases: Iterable[CaseResult]) -> Iterator[Line]:
        for case in cases:
            if untold := [finding for finding in case.findings if _story(finding) not in told]:
                told.update(map(_story, untold))
                yield place(case)
                for finding in untold if case.sanitize else untold[:1]:
                    yield from indented(_with_log(finding, brief))

    account += tell(case for case in group.cases if case.sanitize)
    if example.sanitize and ordinary:
        wrong = clearest(ordinary)
        told.update(map(_story, wrong.findings))
        settings = [case.params for case in group.cases if case.sanitize and case.status == "fail"]
        if alike := sum(case.params in settings for case in ordinary):
            cause = f"That is the likely cause of the wrong results in {count_of(alike, 'other case')}."
            account.append(Line((cause, "accent")))
        account += [*clues, place(wrong), *indented(explanation(wrong, brief=brief))]
    account += tell(group.cases)
    return FailureReport(group, title, extent, account, list(repeat_lines(example, brief=brief)))


def defect_key(finding: Finding) -> tuple[str, frozenset[tuple[str, int | None]]]:
    """What a sanitizer's reports of one defect share, whichever case and threads they come from."""
    places = filter(None, (finding.location, *finding.related))
    return finding.kind, frozenset((place.file, place.line) for place in places)


def _story(finding: Finding) -> object:
    return defect_key(finding) if finding.kind in SANITIZER_KINDS else finding.kind


def explanation(case: CaseResult, *, brief: bool = False) -> Iterator[Line]:
    for finding in case.findings:
        yield from _with_log(finding, brief)
    for tensor in [tensor for tensor in case.tensors if tensor.wrong][: _BRIEF_TENSORS if brief else None]:
        yield from map(Line, tensor_lines(tensor))
    if case.soak:
        yield from soak_lines(case.soak, brief=brief)
    for note in case.notes:
        yield from note_lines(note)


def finding_lines(finding: Finding, *, brief: bool = False) -> Iterator[Line]:
    """A headline, and then the rest of the message and the source line that it points at."""
    place = finding.location
    first, *rest = (f"{place}: {finding.message}" if place else finding.message).split("\n")
    yield Line((finding.kind if brief else _subject(finding), "fail"), f": {first}")
    yield from indented(map(Line, rest))
    if place and finding.kind in SANITIZER_KINDS:
        yield from indented(_numbered_lines([place, *finding.related]))
    elif place:
        yield from indented(_source_lines(place))


def headline(finding: Finding) -> str:
    return f"{_subject(finding)}: {finding.message}"


def _subject(finding: Finding) -> str:
    unnamed = finding.buffer and f"'{finding.buffer}'" not in finding.message
    return f"{finding.kind} in {finding.buffer}" if unnamed else finding.kind


def _source_lines(place: Location) -> Iterator[Line]:
    if place.text:
        yield Line("| ", (place.text, "strong"))
        if place.column:
            yield Line("| ", " " * cell_len(one_line(place.text[: place.column - 1])), ("^", "fail"))


def _numbered_lines(places: list[Location]) -> Iterator[Line]:
    """The message names each by its number."""
    several = len({place.file for place in places}) > 1
    quoted = sorted(
        (place for place in places if place.text), key=lambda place: (place.file, place.line or 0)
    )
    labels = [
        f"{PurePosixPath(place.file).name}:{place.line}" if several else str(place.line) for place in quoted
    ]
    for label, place in zip(labels, quoted, strict=True):
        yield Line(f"{label:>{max(map(len, labels))}} | ", (place.text.strip(), "strong"))


def _with_log(finding: Finding, brief: bool) -> Iterator[Line]:
    yield from finding_lines(finding, brief=brief)
    if not brief:
        rows = clip(finding.log.strip("\n"), _LOG_CHARACTERS).splitlines()
    elif finding.kind == "compile" and finding.location and finding.location.line:
        rows = []  # The findings already quote its errors.
    else:
        rows = finding.log.splitlines()[-_BRIEF_LOG_LINES:]
    yield from indented(Line((f"> {row}", "muted")) for row in rows)


def note_lines(note: Finding) -> Iterator[Line]:
    first, *rest = note.message.split("\n")
    yield Line((f"note, {note.kind}", "warning"), f": {first}")
    yield from indented(map(Line, rest))


def soak_lines(soak: Soak, *, brief: bool = False) -> Iterator[Line]:
    if not brief:
        totals = (
            f"{soak.failed:,} of {count_of(soak.iterations, 'iteration')} failed, "
            f"in {format_seconds(soak.seconds)} with {count_of(soak.seeds, 'seed')}"
        )
        yield Line((totals, "fail" if soak.failed else "pass"))
    for fault in soak.faults[: _BRIEF_FAULTS if brief else _MOST_FAULTS]:
        place = f"{fault.buffer}{list(fault.index)}"
        text = (
            f"iteration {fault.iteration:,} at {format_seconds(fault.time)}, seed {fault.seed}: {place} was "
            f"{fault.actual_bits}, not {fault.expected_bits} (bits {', '.join(map(str, fault.flipped_bits))})"
        )
        if reading := fault.reading:
            values = ((reading.temperature, "°C"), (reading.power, "W"), (reading.clock, "MHz"))
            text += "".join(f", {value:.0f} {unit}" for value, unit in values if value is not None)
        yield Line(text if brief else f"{text}; {fault.wrong:,} wrong")


def command_of(case: CaseResult) -> str:
    return case.shrunk.command if case.shrunk else case.repeat


def repeat_lines(case: CaseResult, *, brief: bool = False) -> Iterator[Line]:
    if shrunk := case.shrunk:
        what = f"Smallest failing {'shape' if shrunk.dims else 'size'}{'' if shrunk.smallest else ' found'}"
        flaky = " (it does not fail every time)" if shrunk.intermittent else ""
        yield Line(f"{what}: {dims_text(shrunk.dims) or format(shrunk.size, ',')}", (flaky, "warning"))
    if case.failed and case.kernels and not any(finding.location for finding in case.findings):
        yield Line(f"Kernel{'s' if case.kernels[1:] else ''}: {', '.join(case.kernels)}")
    if case.saved:
        yield Line(f"Arrays: {case.saved}")
    if command := command_of(case):
        yield Line("Repeat: ", (command, "strong"))
    if not brief and case.repeat not in ("", command):
        yield Line("This case: ", (case.repeat, "muted"))


def gist(case: CaseResult) -> Line:
    """One line on why a case has its verdict."""
    if case.findings:
        return next(finding_lines(case.findings[0]))
    if case.notes:
        return next(note_lines(case.notes[0]))
    return next(soak_lines(case.soak)) if case.soak else Line((coverage(case), "muted"))


def coverage(case: CaseResult) -> str:
    """What a case that did not fail was held to, or why it was skipped."""
    elements = sum(tensor.total for tensor in case.tensors)  # Unjudged elements are already left out.
    judged = f"{count_of(elements, 'element')} judged, none wrong" if elements else "every check held"
    return case.reason or ("the sanitizer found no defect" if case.sanitize else judged)


def largest(case: CaseResult, measure: Literal["max_abs", "max_rel", "max_ulp", "budget"]) -> float | None:
    """A tensor's maxima leave out its non-finite elements, so a case full of NaN would read as exact."""
    if case.failed and any(tensor.non_finite and tensor.wrong for tensor in case.tensors):
        return math.nan
    return case.largest(measure)
