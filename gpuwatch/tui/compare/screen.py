"""The screen that compares devices over a whole workload."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from gpuwatch.model.results import CaseResult
from gpuwatch.report.names import workload_title
from gpuwatch.report.side_by_side import SideBySide, side_by_side
from gpuwatch.text import count_of
from gpuwatch.tui.compare.tables import DeviceTable, SizeTable
from gpuwatch.tui.keybar import KeyBar
from gpuwatch.tui.page import Page
from gpuwatch.tui.paint import MUTED, line
from gpuwatch.tui.plots.canvas import Plots
from gpuwatch.tui.plots.workload import plots_of
from gpuwatch.tui.state.controller import Controller
from gpuwatch.tui.state.engine_thread import in_background
from gpuwatch.tui.state.precedence import GivingWay
from gpuwatch.tui.table.widget import CaseTable
from gpuwatch.tui.widgets import Label, Later

_AT_ONCE = 300  # Cases.
_NOTHING = SideBySide({}, {}, None, {})


class CompareScreen(Page):
    AUTO_FOCUS = "SizeTable"
    TOPICS = ("Side by side", "Plots", "Errors")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "close", "back", key_display="esc"),
        Binding("left,h", "step(-1)", show=False, priority=True),
        Binding("right", "step(1)", "other workloads", key_display="←→", priority=True),
        Binding("l", "step(1)", show=False, priority=True),
    ]

    def __init__(self, controller: Controller, table: CaseTable) -> None:
        super().__init__()
        self._controller, self._table = controller, table
        self._headline, self._devices, self._sizes = Label(id="headline"), DeviceTable(), SizeTable()
        self.plots = Plots()
        self._drawing = Later(self, self._draw)
        self._subject: object = None
        self._shown: object = None
        self._busy = False

    def compose(self) -> ComposeResult:
        yield from (self._headline, self._devices, self.plots, self._sizes, KeyBar())

    @property
    def current(self) -> CaseResult | None:
        return self._table.current

    def redraw(self) -> None:
        outline, group = self._table.outline, self._table.group
        if group is None:
            return self.action_close()
        terms = outline.query.filter.text or ("failures only" if outline.query.failures else "")
        rows = outline.rows_of_workload(group[0])
        cases = count_of(len(rows), "case") + (f" with {terms}" if terms else "")
        self._headline.show(line((workload_title(*group[0]), "bold"), (f" side by side · {cases}", MUTED)))
        if (subject := (outline, group)) != self._subject:  # Another workload's figures must not linger.
            self._subject, self._shown = subject, None
            self._devices.fill(outline.board, _NOTHING)
            self._sizes.fill(outline.board, _NOTHING)
            self.plots.show(group[0][1], ())
        height = self.app.size.height - 2
        self._devices.styles.height = devices = min(
            len(outline.board.cells[group[0]]) + 2, max(5, height // 3)
        )
        sizes = len(set(outline.column("volume")[rows].tolist()))
        self._sizes.styles.height = min(sizes + 3, (height - devices) * 2 // 5)
        run = outline.board.run
        self._drawing.ask(1.0 if run and run.live and self._shown else 0)

    def _draw(self) -> None:
        outline, group = self._table.outline, self._table.group
        state = outline, outline.board.revision, group, self.app.size
        if group is None or self._busy or state == self._shown or not self.is_current:
            return
        self._shown, board = state, outline.board
        plotted = plots_of(outline, group, None)
        self.plots.show(group[0][1], plotted.charts, plotted.remark if plotted.charts else "nothing to plot")
        cases = [board.cases[row] for row in outline.rows_of_workload(group[0]).tolist()]
        if len(cases) <= _AT_ONCE:
            return self._fill(side_by_side(cases))
        self._busy = True
        front = self._controller.front
        work = partial(side_by_side, cases, GivingWay)
        in_background(front.post, work, self._fill, partial(front.tell, bad=True))

    def _fill(self, compared: SideBySide) -> None:
        self._busy = False
        if self._shown:  # Otherwise these are of a workload that has been left since.
            self._devices.fill(self._table.outline.board, compared)
            self._sizes.fill(self._table.outline.board, compared)
        if self.is_current:
            self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def action_step(self, step: int) -> None:
        outline, group = self._table.outline, self._table.group
        firsts = {each[0]: each for each in reversed(outline.groups())}
        workloads = list(dict.fromkeys(each[0] for each in outline.groups()))
        if group:
            self._table.select_group(firsts[workloads[(workloads.index(group[0]) + step) % len(workloads)]])
            self.redraw()
