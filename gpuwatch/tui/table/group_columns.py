"""A workload on a device as one line: its verdict, how much passed, its error and its cause."""

from collections.abc import Callable, Iterable

from gpuwatch.report.measures import share_text
from gpuwatch.report.totals import Tally
from gpuwatch.text import format_seconds
from gpuwatch.tui.paint import VERDICT_WORDS
from gpuwatch.tui.state.index import Group
from gpuwatch.tui.state.runs import CHANGES
from gpuwatch.tui.table.cells import (
    CHANGE_TONES,
    Cell,
    Column,
    device_names,
    share_tone,
    spans_of,
    widest,
    workload_names,
)
from gpuwatch.tui.table.outline import Outline

_BAR = 8
_LEAST_CAUSE = 52  # Columns that only add detail give way to it.
_SHORTEST_CAUSE = 24


def passed_text(tally: Tally) -> str:
    return f"{tally['pass']:,}/{tally.total():,}"


def tally_bar(tally: Tally, width: int = _BAR) -> list[Cell]:
    """Even one failure in a million gets a cell."""
    fragile = tally.noted["fragile"]
    parts = [
        (tally["pass"] - fragile, "━", "pass"),
        (fragile, "┅", "fragile"),
        (tally["skip"], "─", "skip"),
        (tally["not_run"], "┄", "not_run"),
        (tally.failed, "━", "fail"),
    ]
    parts = [part for part in parts if part[0]]
    lengths = [max(1, round(width * count / tally.total())) for count, _, _ in parts]
    if lengths:
        lengths[lengths.index(max(lengths))] += width - sum(lengths)
    return [(mark * length, tone) for (_, mark, tone), length in zip(parts, lengths, strict=True)]


def group_columns(outline: Outline, verdict_width: int, room: int, gap: int) -> list[Column]:
    board, compact = outline.board, gap == 1
    workloads, devices = workload_names(board), device_names(board, compact)

    def column(
        key: str, title: str, width: int, spans: Callable[[Group], Iterable[Cell]], number: bool = False
    ) -> Column:
        return Column(key, title, width, lambda line: spans(outline.group_at(line)), number)

    def change(group: Group) -> list[Cell]:
        counts = board.run.changes.get(group) if board.run else None
        word = next((word for word in CHANGES if counts and counts[word]), "earlier")
        if word == "fixed" and board.tally(group).failed:  # Some are, and it must not read as if all were.
            word = "better"
        return [(word, CHANGE_TONES.get(word, "muted"))]

    def share(group: Group) -> list[Cell]:
        budget = outline.largest(group, "budget")
        if board.tally(group).failed and (budget or 0) <= 1:  # What is wrong is not the size of an error.
            return []
        text = share_text(budget, exact=outline.largest(group, "abs") == 0)
        return [(text, share_tone(budget, board.tally(group).status == "pass"))]

    def slowest(group: Group) -> list[Cell]:
        seconds = outline.largest(group, "kernel")
        return [(format_seconds(seconds) if seconds else "", "")]

    def cause(group: Group) -> list[Cell]:
        count = outline.shown[board.index.group_numbers[group]]
        some = outline.query.filter.text and count < board.tally(group).total()
        return [*([(f"{count:,} match · ", "accent")] if some else []), *spans_of(board.causes[group].line)]

    def verdict(group: Group) -> list[Cell]:
        return [(VERDICT_WORDS[board.standing(group)], board.standing(group))]

    most = f"{max((tally.total() for row in board.cells.values() for tally in row.values()), default=0):,}"
    columns = [column("status", "verdict" if verdict_width > 6 else "", verdict_width, verdict)]
    if board.previous is not None:
        columns.append(column("change", "change", 7, change))
    width = widest(workloads.values(), 9, 14 if compact else 26)
    columns.append(column("workload", "workload", width, lambda group: [(workloads[group[0]], "strong")]))
    if len(devices) > 1 or not compact:
        width = widest(devices.values(), 7, 20 if compact else 28)
        columns.append(column("device", "device", width, lambda group: [(devices[group[1]], "")]))
    columns += [
        column(
            "passed",
            "passed",
            max(6, 2 * len(most) + 1),
            lambda group: [(passed_text(board.tally(group)), "")],
            True,
        ),
        column("budget", "of limit", 8, share, True),
    ]

    def left() -> int:
        return room - sum(each.width + gap for each in columns)

    if left() < _SHORTEST_CAUSE:  # The pane below the table has the counts.
        columns = [each for each in columns if each.key != "passed"]
    if left() - _BAR - gap >= _LEAST_CAUSE - 10:
        columns.insert(-1, column("", "", _BAR, lambda group: tally_bar(board.tally(group))))
    if left() - 8 - gap >= _LEAST_CAUSE:
        columns.append(column("kernel", "slowest", 8, slowest, True))
    return [*columns, column("", "cause", max(0, left()), cause)]
