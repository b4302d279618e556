"""The results screen."""

from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.timer import Timer
from textual.widget import Widget

from gpuwatch.model.results import CaseResult
from gpuwatch.text import count_of
from gpuwatch.tui.detail import why
from gpuwatch.tui.keybar import KeyBar
from gpuwatch.tui.page import Page
from gpuwatch.tui.paint import DOT, MUTED, Part, joined, line
from gpuwatch.tui.plots.canvas import Plots
from gpuwatch.tui.plots.workload import Plotted, plots_of
from gpuwatch.tui.state.controller import Controller
from gpuwatch.tui.table.filter_bar import FilterBar
from gpuwatch.tui.table.query import Filter
from gpuwatch.tui.table.stream import Stream
from gpuwatch.tui.table.widget import CaseTable
from gpuwatch.tui.watch import monitor, panes, status
from gpuwatch.tui.widgets import Label, Later

_STREAMING_SECONDS = 0.8


class ResultsScreen(Page):
    AUTO_FOCUS = "CaseTable"
    TOPICS = ("Verdicts", "Columns", "Errors", "Findings", "Plots", "Filters")
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back", "back", key_display="esc")]

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.table = CaseTable(controller.board)
        self.filter, self.plots, self._stream = FilterBar(self.table), Plots(), Stream()
        names = ("headline", "progress", "alerts", "why", "why-beside", "telemetry", "brief")
        self._labels = {name: Label(id=name) for name in names}
        self._following, self._sharing = Later(self, self._follow_cursor), Later(self, self._share_height)
        self._plotted, self._panes = Plotted(), panes.Panes(0)
        self._clock: Timer | None = None
        self._shown: dict[str, object] = {}

    def compose(self) -> ComposeResult:
        labels = self._labels
        yield from (labels["headline"], labels["progress"], labels["alerts"])
        with Horizontal(id="body"):
            yield Vertical(self.table, self.filter, labels["why"], self._stream, self.plots, id="main")
            yield Vertical(labels["why-beside"], labels["telemetry"], id="side")
        yield labels["brief"]
        yield KeyBar(late=("escape",))

    def on_mount(self) -> None:
        self._labels["telemetry"].border_title, self._stream.border_title = "Telemetry", "As they finish"
        self._clock = self.set_interval(1, self.redraw, pause=True)

    @property
    def current(self) -> CaseResult | None:
        return self.table.current

    @property
    def _beside(self) -> bool:
        return self.wide and self.tall

    @property
    def _live(self) -> bool:
        run = self._controller.board.run
        return run is not None and run.live

    def redraw(self) -> None:
        controller, board, labels = self._controller, self._controller.board, self._labels
        if self._clock:
            self._clock.resume() if controller.busy else self._clock.pause()
        self.table.show(board)
        if not self.is_current:
            return
        labels["headline"].show(status.headline(controller))
        labels["progress"].show(status.progress(controller, self.app.size.width))
        labels["alerts"].show(alerts := status.alerts(controller, 4 if self.tall else 2))
        labels["alerts"].display = bool(alerts)
        self._show_telemetry()
        if self._changed("board", board, board.revision, self.app.size, alerts.plain):
            self.filter.follow()
            self._show_table(_STREAMING_SECONDS if self._live and self._plotted.charts else 0)
            if self._stream.display:
                self._stream.show(self.table.outline)

    def _changed(self, name: str, *state: object) -> bool:
        before, self._shown[name] = self._shown.get(name), state
        return before != state

    def _show_telemetry(self) -> None:
        readings = self._controller.readings
        if self._changed("telemetry", readings[-1:], self.app.size):
            # In a small terminal the host alone is not worth a line.
            wanted = self.tall or any(reading.devices for reading in readings[-64:])
            self._labels["brief"].display = bool(readings) and wanted and not self._beside
            if self._beside:
                self._labels["telemetry"].show(monitor.compact(readings))
            else:
                self._labels["brief"].show(monitor.brief(readings))
            self._share_height()

    def _show_table(self, patience: float = 0) -> None:
        if self._changed("title", (title := self._title()).plain):
            self.table.border_title = title
        if self._changed("lines", self.table.outline, len(self.table.outline), self.app.size):
            self._share_height()
        else:  # The table is drawn first, which for a new verdict takes half as long as moving the panes too.
            self._sharing.ask()
        self._following.ask(patience)

    def _share_height(self) -> None:
        table, board = self.table, self._controller.board
        standing = board.standing(table.group) if table.on_group and table.group else None
        case, soaking = table.current, bool(board.run and board.run.soak and board.run.live)
        trouble = standing != "pass" if standing else bool(case and (case.status != "pass" or case.notes))
        # The line of the filter must not move about as it is typed.
        unfiltered = len(board.cases if table.view.flat else board.index.groups)
        wants = panes.Wants(
            lines=max(1, len(table.outline), unfiltered * self.filter.display) + self.filter.display,
            plots=bool(self._plotted.charts),
            trouble=trouble and not soaking,
            stream=self._live
            and not (soaking or table.view.flat)
            and (self._beside or table.selected is None),
            browsing=table.view.flat or bool(table.outline.unfolded),
        )
        height = self.app.size.height - 3 - self._labels["brief"].display
        height -= len(self._labels["alerts"].shown.plain.splitlines())
        shares = (panes.beside if self._beside else panes.stacked)(height, wants)
        shares = replace(
            shares, table=shares.table - self.filter.display
        )  # The other panes stay as they are.
        if shares != self._panes:
            self._panes = shares
            widgets: tuple[Widget, ...] = table, self._labels["why"], self._stream, self.plots
            for widget, share in zip(
                widgets, (shares.table, shares.why, shares.stream, shares.plots), strict=True
            ):
                widget.display, widget.styles.height = share > 0, share
            self._following.ask()
            if shares.stream:
                self._stream.show(table.outline)

    def _follow_cursor(self) -> None:
        """A frame after the table, so that no key waits for these."""
        self._plot()
        self._explain()

    def _explain(self) -> None:
        table, board = self.table, self._controller.board
        label = self._labels["why-beside" if self._beside else "why"]
        case, group = table.current, table.group
        if not (label.display and self.is_current):
            return
        if case is None or group is None:
            label.border_title = None
            waiting = "Results appear here as they arrive." if self._controller.busy else ""
            return label.show(line((waiting, MUTED)))
        heading = why.heading(board, group, case, whole=table.on_group)
        if self._changed(f"heading {label.id}", heading.plain):
            label.border_title = heading
        width = label.size.width or self.app.size.width - 2
        label.show(
            why.why(board, case, width, roomy=self._beside or self._panes.why > 22, whole=table.on_group)
        )

    def _plot(self) -> None:
        table = self.table
        group, case = table.group, None if table.on_group else table.current
        if not self.is_current:
            return
        if self._changed("plots", table.outline, table.outline.board.revision, group, id(case)):
            self._plotted = plots_of(table.outline, group, case) if group else Plotted()
            self._share_height()
        name = group[0][1] if group else ""
        remark = self._plotted.remark or ("" if self._plotted.charts or not group else "nothing to plot")
        if self.plots.display:
            self.plots.show(name, self._plotted.charts, remark)

    def _title(self) -> Content:
        table, view, board = self.table, self.table.view, self._controller.board
        shown = f"{len(table.outline.matching):,} of " if view.narrows else ""
        real = [device for device in board.devices.values() if device]
        devices = count_of(len(real), "CPU driver" if all(each.kind == "cpu" for each in real) else "device")
        if len(board.devices) == 1:
            devices = board.device_label(next(iter(board.devices)))
        parts: list[Part] = [f"{count_of(len(board.cells), 'workload')} on {devices}"] if board.cells else []
        parts.append(shown + count_of(len(board.cases), "case"))
        if view.failures:
            parts.append("failures only")
        if view.flat and self._live and not view.sort and not table.following:
            parts.append("End follows")
        left, right = table.lines.hidden
        if left or right:
            parts.append(f"{'← ' if left else ''}more{' →' if right else ''}")
        return joined(DOT, parts)

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def on_screen_resume(self) -> None:
        self._shown.pop("board", None)  # The selection may have moved meanwhile.

    def on_case_table_changed(self) -> None:
        self._show_table()

    def open_filter(self) -> None:
        self.filter.open()
        self._share_height()

    def on_descendant_focus(self) -> None:
        self._share_height()

    async def action_back(self) -> None:
        view = self.table.view
        if self.filter.display:
            self.filter.close()
            self._share_height()
        elif view.narrows:
            self.table.set_view(replace(view, filter=Filter(), failures=False))
        else:
            await self.app.run_action("choose")
