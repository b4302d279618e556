"""The table's lines: groups and their cases under a query, fast enough to follow a key at 100,000 rows."""

import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuwatch.report.names import WorkloadKey
from gpuwatch.report.totals import Standing
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.index import MISSING, Group, Labels
from gpuwatch.tui.state.runs import CHANGES
from gpuwatch.tui.table.query import Query

Rows = NDArray[Any]
_WORST_FIRST: tuple[Standing, ...] = ("fail", "error", "not_run", "fragile", "weak", "pass", "skip")


class Outline:
    """A line is a row of the board, or for a group the complement (~) of its number."""

    def __init__(self, board: Board, query: Query, unfolded: Collection[Group] = ()) -> None:
        self.board, self.query, self.unfolded = board, query, set(unfolded)
        self._index = board.index
        self._admitted: list[bool] = []  # By labels, like the ranks.
        self._ranks: list[int] = []
        self._revision = -1
        self.update()

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, position: int) -> int:
        return int(self._lines[position])

    def position_of(self, line: int | None) -> int | None:
        found = self._lines[:0] if line is None else np.flatnonzero(self._lines == line)
        return int(found[0]) if len(found) else None

    def group_at(self, line: int) -> Group:
        return self._index.groups[~line if line < 0 else self._index.group_of[line]]

    def groups(self) -> list[Group]:
        """Those with a case that the filter admits, in order."""
        return [self._index.groups[number] for number in self._ordered_groups()]

    def update(self) -> None:
        """Take in what has changed on the board."""
        if self._revision == self.board.revision:
            return
        if self._index is not self.board.index:
            self._index, self._admitted, self._ranks = self.board.index, [], []
        self._revision = self.board.revision
        self._labels, self._groups = np.array(self._index.label_of), np.array(self._index.group_of)
        self._columns: dict[str, Rows] = {}
        self._largest: dict[str, Rows] = {}
        self.matching = self._matching()
        self.shown = np.bincount(self._groups[self.matching], minlength=len(self._index.groups))
        self._arrange()

    def unfold(self, groups: Collection[Group]) -> None:
        """Show the cases of exactly these."""
        self.unfolded = set(groups)
        self._arrange()

    def column(self, measure: str) -> Rows:
        if measure not in self._columns:
            self._columns[measure] = np.array(self._index.measures[measure][: len(self._labels)])
        return self._columns[measure]

    def largest(self, group: Group, measure: str) -> float | None:
        """Over all of a group's cases, like its verdict: a filter must not make it look better."""
        if measure not in self._largest:
            self._largest[measure] = np.full(len(self._index.groups), MISSING)
            np.maximum.at(self._largest[measure], self._groups, self.column(measure))
        value = float(self._largest[measure][self._index.group_numbers[group]])
        return None if value == MISSING else value

    def rows_of(self, group: Group) -> Rows:
        """Those that the filter admits."""
        number = self._index.group_numbers.get(group, -1)
        rows: Rows = self.matching[self._groups[self.matching] == number]
        return rows

    def rows_of_workload(self, workload: WorkloadKey) -> Rows:
        own = np.array([each == workload for each, _ in self._index.groups], bool)
        rows: Rows = self.matching[own[self._groups[self.matching]]]
        return rows

    def _matching(self) -> Rows:
        if not self.query.narrows:
            return np.arange(len(self._labels))
        terms = self.query.filter
        self._admitted += map(self.query.admits, self._index.labels[len(self._admitted) :])
        keep = np.array(self._admitted, bool)[self._labels]
        for number in terms.numbers:
            keep &= (self.column("size") == number) | (self.column("seed") == number)
        for comparison in terms.comparisons:
            values = self.column(comparison.measure)
            keep &= comparison.holds(values, comparison.value) & (values != MISSING)
        return np.flatnonzero(keep)

    def _arrange(self) -> None:
        sort = self.query.sort
        if self.query.flat:
            self._lines: Rows = (
                _sorted(self.matching, self._keys(self.matching, sort)) if sort else self.matching
            )
            return
        groups = self._ordered_groups()
        places = np.full(len(self._index.groups), -1)  # Of those that are unfolded.
        for place, number in enumerate(groups):
            if self._index.groups[number] in self.unfolded:
                places[number] = place
        rows = self.matching[places[self._groups[self.matching]] >= 0] if self.unfolded else self.matching[:0]
        if len(rows):
            rows = _sorted(
                rows, self._keys(rows, sort) if sort in self._index.measures else self._telling(rows)
            )
        lines = np.concatenate([~np.array(groups, int), rows])
        order = np.concatenate([np.arange(len(groups)), places[self._groups[rows]]])
        # NumPy's stable sort of 16-bit numbers takes linear time.
        self._lines = lines[
            np.argsort(order.astype(np.uint16 if len(groups) < 1 << 16 else int), kind="stable")
        ]

    def _ordered_groups(self) -> list[int]:
        board, groups, sort = self.board, self._index.groups, self.query.sort
        workloads = {key: place for place, key in enumerate(board.cells)}
        devices = {key: place for place, key in enumerate(board.devices)}

        def worst_first(number: int) -> tuple[int, int, int]:
            workload, device = group = groups[number]
            return _WORST_FIRST.index(board.standing(group)), workloads[workload], devices[device]

        numbers = sorted(np.flatnonzero(self.shown).tolist(), key=worst_first)
        if sort is None:
            return numbers
        keys = {number: self._group_key(groups[number], sort) for number in numbers}
        known = [number for number in numbers if keys[number] is not None]
        known.sort(key=keys.__getitem__, reverse=self.query.descending)
        return known + [number for number in numbers if keys[number] is None]

    def _group_key(self, group: Group, column: str) -> Any:
        board, ((source, workload), device) = self.board, group
        match column:
            case "workload":
                return workload, source
            case "device":
                return device
            case "passed":
                return board.tally(group)["pass"] / board.tally(group).total()
            case "change":
                changes = board.run.changes.get(group) if board.run else None
                return next((n for n, word in enumerate(CHANGES) if changes and changes[word]), None)
            case _ if column in self._index.measures:
                return self.largest(group, column)
        return _WORST_FIRST.index(board.standing(group))

    def _telling(self, rows: Rows) -> Rows:
        """Within a group: the case that its cause rests on, and then the worst."""
        self._ranks += map(_rank, self._index.labels[len(self._ranks) :])
        ranks: Rows = np.array(self._ranks)[self._labels]
        for cause in (self.board.causes[group] for group in self.unfolded if group in self.board.causes):
            if (row := self.board.row_of(cause.example)) is not None and row < len(ranks):
                ranks[row] = -1
        keys: Rows = ranks[rows]
        return keys

    def _keys(self, rows: Rows, column: str) -> Rows:
        if column in self._index.measures:
            values = self.column(column)[rows]
        else:
            words = [
                _rank(each) if column == "status" else getattr(each, column) for each in self._index.labels
            ]
            ranks = {word: rank for rank, word in enumerate(sorted(set(words)))}
            values = np.array([ranks[word] for word in words], float)[self._labels[rows]]
        keys = np.minimum(values, sys.float_info.max) * (-1 if self.query.descending else 1)
        return np.where(values == MISSING, np.inf, keys)  # Rows without a value come last either way.


def standing_of_case(labels: Labels) -> Standing:
    warnings: tuple[Standing, ...] = ("fragile", "weak") if labels.status == "pass" else ()
    return next((warning for warning in warnings if warning in labels.kinds), labels.status)


def _rank(labels: Labels) -> int:
    return _WORST_FIRST.index(standing_of_case(labels))


def _sorted(rows: Rows, keys: Rows) -> Rows:
    """Equal rows keep their order.

    A stable sort is slow unless its input is nearly in order. A vectorised sort of each key's leading bits,
    with its position in the rest, sees to that.
    """
    bits = (keys + 0.0).view(np.int64)
    bits ^= (bits >> 63) & np.iinfo(np.int64).max  # As integers, negative floats run backwards.
    position = (1 << len(rows).bit_length()) - 1
    order = np.sort(bits & ~position | np.arange(len(rows))) & position
    ordered: Rows = rows[order[np.argsort(keys[order], kind="stable")]]
    return ordered
