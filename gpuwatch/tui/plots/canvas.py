"""The pane of plots.

It draws on textual-hires-canvas. textual-plot and textual-plotext take about four times as long for each
plot, so that two plots would use up the time that a key has.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from rich.style import Style
from textual.content import Content
from textual.geometry import Region
from textual_hires_canvas import Canvas, HiResMode

from gpuwatch.text import one_line
from gpuwatch.tui.paint import MUTED, Part, joined, line
from gpuwatch.tui.plots.chart import MARKS, Chart, colour
from gpuwatch.tui.plots.tile import Tile

_STYLES = ("muted", "axis", "limit", "cursor", "fail")
_LEAST_WIDTH, _LEAST_HEIGHT, _GAP = 24, 5, 2
_BEST_SHAPE = 4.5  # Cells across, for each one down.
_BRAILLE, _DOTS = 0x2800, ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


class Plots(Canvas):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"plots--{name}" for name in _STYLES}

    def __init__(self) -> None:
        super().__init__(1, 1)
        self.charts: Sequence[Chart] = ()
        self._heading: tuple[Part, str] = "", ""
        self._drawn: object = None

    def show(self, title: Part, charts: Sequence[Chart], remark: str = "") -> None:
        """The border has the title, a legend and the remark."""
        self.charts, self._heading = charts, (title, remark)
        self._draw()

    def on_canvas_resize(self) -> None:
        self._draw()

    def set_hires_pixels(
        self,
        coordinates: Iterable[tuple[Any, Any]],
        hires_mode: HiResMode | None = None,
        style: str = "white",
    ) -> None:
        """In Braille. The canvas's own makes an array for each cell, which is a third of a plot's time."""
        cells: defaultdict[tuple[int, int], int] = defaultdict(int)
        for x, y in coordinates:
            cells[int(x), int(y)] |= _DOTS[int(y * 4) % 4][int(x * 2) % 2]
        for (x, y), dots in cells.items():
            self.set_pixel(x, y, chr(_BRAILLE + dots), style)

    @cached_property
    def rich_style(self) -> Style:
        """The canvas asks for it on every line."""
        return super().rich_style

    def notify_style_update(self) -> None:
        super().notify_style_update()
        vars(self).pop("rich_style", None)
        if self.is_mounted:
            self.call_later(self._draw)

    def _draw(self) -> None:
        dark = self.app.current_theme.dark
        if not (legend := self._legend(dark)).is_same(self._border_title or Content()):
            self.border_title = legend
        if self._drawn == (state := (repr(self.charts), self.size, self.app.theme)) or not self.size.area:
            return
        self._drawn = state
        # The whole style, as a partial one loses a colour's transparency.
        styles = {name: str(self.get_component_rich_style(f"plots--{name}")) for name in _STYLES}
        with self.batch_refresh():
            self.reset(self.size)
            for chart, region in zip(self.charts, self._regions(), strict=False):
                Tile(self, region, chart, styles, dark).draw()

    def _legend(self, dark: bool) -> Content:
        title, remark = self._heading
        names = {curve.colour: curve.name for chart in self.charts for curve in chart.curves if curve.name}
        keys = [
            line(
                (MARKS[number % len(MARKS)], colour(number, dark)),
                (f" {one_line(names[number])}", "not bold"),
            )
            for number in sorted(names)
        ]
        return joined("  ", [title, *keys, *([(remark, f"not bold {MUTED}")] if remark else [])])

    def _regions(self) -> list[Region]:
        """As many charts as fit, in the grid that gives them the best shape."""
        (width, height), count = self.size, len(self.charts)

        def merit(across: int) -> tuple[int, float]:
            down = max(1, min(math.ceil(count / across), height // _LEAST_HEIGHT))
            return min(count, across * down), -abs(math.log(width / across / (height / down) / _BEST_SHAPE))

        across = max(range(1, max(1, min(count, (width + _GAP) // (_LEAST_WIDTH + _GAP))) + 1), key=merit)
        down = max(1, min(math.ceil(count / across), height // _LEAST_HEIGHT))
        across = min(across, math.ceil(count / down))
        high, regions = height // down, []
        for y in range(down):
            here = min(across, count - y * across)  # A short last row is spread out.
            wide = (width + _GAP) // max(1, here)
            regions += [
                Region(x * wide, y * high, wide - _GAP, high - (down > 1 and high > 9)) for x in range(here)
            ]
        return regions
