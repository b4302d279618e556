"""Drawing one chart in a part of a canvas."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from rich.cells import cell_len
from textual.geometry import Region
from textual_hires_canvas import Canvas

from gpuwatch.report.axes import Axis, count_label, decades, moment_label, moments, steps
from gpuwatch.report.series import Curve
from gpuwatch.tui.plots.chart import MARKS, Chart, colour

_CELLS_FOR_A_MARK = 5
_WILDEST = 1e6  # Times the limit. Anything higher is an arrow.


class _AroundLimit:
    """A scale for each side of the limit, or in a few lines a wild failure would put the passes on it."""

    def __init__(self, values: Sequence[float], limit: float, bottom: int, top: int) -> None:
        self._limit, middle = limit, top + max(1, (bottom - top) * 2 // 5)
        below = decades([each for each in values if each <= limit], limit, max(1, (bottom - middle) // 2))
        wild = min(max(values), limit * _WILDEST)
        above = decades([limit, wild], most=max(1, (middle - top) // 2))
        self._below = Axis(below, bottom + 0.5, middle + 0.5, True)
        self._above = Axis(above, middle + 0.5, top + 0.5, True)
        self.ticks = [*below, *above[1:]]

    def place(self, value: float) -> float:
        return (self._below if value <= self._limit else self._above).place(value)


class Tile:
    """The title is on the first line, and the horizontal axis on the last."""

    def __init__(
        self, canvas: Canvas, region: Region, chart: Chart, styles: Mapping[str, str], dark: bool
    ) -> None:
        self._canvas, self._region, self._chart, self._styles, self._dark = (
            canvas,
            region,
            chart,
            styles,
            dark,
        )
        points = [point for curve in chart.curves for point in curve.points if math.isfinite(point[0])]
        xs, ys = [point[0] for point in points], [point[1] for point in points]
        self._marked: dict[tuple[int, int], int] = {}
        self._top, self._bottom = region.y + 1, region.bottom - 2
        # A logarithmic axis has no place for exact results, so they get a line of their own.
        self._zeros = chart.along != "times" and any(y <= 0 for y in ys)
        lowest = self._bottom - self._zeros
        most = max(1, (lowest - self._top + 1) // 2)
        finite = [y for y in ys if math.isfinite(y)]
        ticks = steps(max(finite, default=1)) if chart.along == "times" else decades(ys, chart.limit, most)
        self._y: Axis | _AroundLimit = Axis(ticks, lowest + 0.5, self._top + 0.5, chart.along != "times")
        if chart.limit and max(finite, default=0) > chart.limit and lowest - self._top > 1:
            self._y = _AroundLimit(finite, chart.limit, lowest, self._top)
        self._left = region.x + max(len(chart.label(tick)) for tick in self._y.ticks) + 1
        width = region.right - self._left - 2
        if chart.along == "sizes":
            ticks = decades(xs, most=max(1, width // 3))
        else:
            ticks = (
                moments(max([chart.end, *xs])) if chart.along == "times" else [1, max([2, chart.end, *xs])]
            )
        self._x = Axis(ticks, self._left + 1.5, region.right - 1.5, chart.along == "sizes")

    def draw(self) -> None:
        chart, region = self._chart, self._region
        self._write(region.x, region.y, chart.title, "bold")
        if len(chart.title) + len(chart.note) < region.width:
            self._write(region.x + len(chart.title) + 1, region.y, chart.note, self._styles["muted"])
        if self._bottom - self._zeros <= self._top or self._x.end <= self._x.start:
            return
        self._frame()
        for curve in chart.curves:
            self._canvas.draw_hires_lines(list(self._segments(curve)), style=colour(curve.colour, self._dark))
        for curve in chart.curves:
            self._marks(curve, failed=False)
        for curve in chart.curves:
            self._marks(curve, failed=True)

    def _write(self, x: int, y: int, text: str, style: str) -> None:
        """The canvas's own `write_text` reads markup."""
        for at, character in enumerate(text[: max(0, self._region.right - x)], x):
            self._canvas.set_pixel(at, y, character if cell_len(character) == 1 else "?", style)

    def _frame(self) -> None:
        chart, muted, left = self._chart, self._styles["muted"], self._left
        rows = range(self._top, self._bottom + 1)
        self._canvas.set_pixels(((left, y) for y in rows), "│", self._styles["axis"])
        labels = {int(self._y.place(tick)): (chart.label(tick), muted) for tick in self._y.ticks}
        labels[self._top] = chart.label(self._y.ticks[-1]), muted
        if self._zeros:
            labels[self._bottom] = "0", muted
        if chart.limit:
            y = int(self._y.place(chart.limit))
            labels[y] = chart.label(chart.limit), self._styles["limit"]
            self._canvas.set_pixels(
                ((x, y) for x in range(left + 1, self._region.right)), "╌", self._styles["limit"]
            )
        for y, (text, style) in labels.items():
            self._write(max(self._region.x, left - 1 - len(text)), y, text, style)
            self._canvas.set_pixel(left, y, "┤", self._styles["axis"])
        if chart.cursor is not None:
            self._canvas.set_pixels(
                ((int(self._x.place(chart.cursor)), y) for y in rows), "┊", self._styles["cursor"]
            )
        free = self._region.x
        label = moment_label if chart.along == "times" else count_label
        names = ("oldest", "newest") if chart.along == "runs" else map(label, self._x.ticks)
        named = list(zip(self._x.ticks, names, strict=True))
        if chart.along == "times":  # These have spaces in them, and so need more between them.
            apart = (self._x.end - self._x.start) / (len(named) - 1)
            named = named[:: math.ceil((max(len(text) for _, text in named) + 2) / apart)]
        for tick, text in named:
            x = min(int(self._x.place(tick)) - len(text) // 2, self._region.right - len(text))
            if x >= free:
                self._write(x, self._bottom + 1, text, muted)
                free = x + len(text) + 1

    def _height(self, value: float) -> float:
        return self._bottom + 0.5 if value <= 0 else self._y.place(value)

    def _segments(self, curve: Curve) -> Iterator[tuple[float, float, float, float]]:
        """A value that is not finite breaks the line. Each dot's column keeps its lowest and highest."""
        columns: dict[int, list[float]] = {}
        for x, y, _ in curve.points:
            if math.isfinite(x):
                columns.setdefault(int(self._x.place(x) * 2), []).extend(
                    [self._height(y)] if math.isfinite(y) else []
                )
        ordered = sorted(columns.items())
        yield from ((x / 2, min(ys), x / 2, max(ys)) for x, ys in ordered if ys)
        yield from (
            (x0 / 2, ys0[-1], x1 / 2, ys1[0]) for (x0, ys0), (x1, ys1) in pairwise(ordered) if ys0 and ys1
        )

    def _marks(self, curve: Curve, *, failed: bool) -> None:
        """Marks would bury a line with many points, so it then gets one at its end alone."""
        points = [point for point in curve.points if math.isfinite(point[0])]
        if not failed:
            roomy = len(points) * len(self._chart.curves) * _CELLS_FOR_A_MARK <= self._region.width
            odd = [point for point in points if not point[1] <= self._y.ticks[-1]]
            points = [] if self._chart.along == "times" else points if roomy else [*odd, *points[-1:]]
        style = self._styles["fail"] if failed else colour(curve.colour, self._dark)
        for x, y, _ in (point for point in points if point[2] == failed):
            if not math.isfinite(y):
                row, mark = self._top, "N" if math.isnan(y) else "∞"
            elif y > self._y.ticks[-1]:
                row, mark = self._top, "↑"
            else:
                row, mark = int(self._height(y)), "✕" if failed else MARKS[curve.colour % len(MARKS)]
            column = int(self._x.place(x))
            if self._marked.setdefault((column, row), curve.colour) != curve.colour and not failed:
                column -= 1  # Devices often agree exactly, and would hide each other.
            self._canvas.set_pixel(column, row, mark, style)
