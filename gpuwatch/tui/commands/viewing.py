"""The commands that change what is shown."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from gpuwatch.cards.card import Card
from gpuwatch.errors import InputError
from gpuwatch.model.devices import Reading
from gpuwatch.session.diff import Diff
from gpuwatch.tui.detail import sections
from gpuwatch.tui.dialogs.dialog import TextDialog
from gpuwatch.tui.dialogs.help import help_for
from gpuwatch.tui.shell import Shell
from gpuwatch.tui.table.query import Filter
from gpuwatch.tui.watch import monitor


class Viewing(Shell):
    def action_inspect(self) -> None:
        from gpuwatch.tui.watch.detail_screen import DetailScreen

        if self.screen is self.results:
            self.results.table.select_case()
            self.push_kept("case", lambda: DetailScreen(self.controller, self.results.table))

    def action_side_by_side(self) -> None:
        from gpuwatch.tui.compare.screen import CompareScreen

        if self.screen is self.results:
            self.results.table.select_current()
            self.push_kept("compare", lambda: CompareScreen(self.controller, self.results.table))

    def action_cards(self) -> None:
        from gpuwatch.tui.cards.screen import CardsScreen

        def show_cases(card: Card) -> None:
            table, ids = self.results.table, ",".join(device.id for device in card.devices)
            host = f"host={card.host} " if len(self.controller.board.fleet.nodes) > 1 else ""
            with suppress(InputError):  # A report may give a host any name.
                table.set_view(replace(table.view, filter=Filter.parse(f"{host}device={ids}")))

        if self.screen is self.results:
            self.push_screen(CardsScreen(self.controller, show_cases))

    def action_flatten(self) -> None:
        table = self.results.table
        table.set_view(replace(table.view, flat=not table.view.flat))

    def action_unfold_all(self) -> None:
        self.results.table.unfold_all()

    def action_filter(self) -> None:
        self.results.open_filter()

    def action_failures(self) -> None:
        table = self.results.table
        table.set_view(replace(table.view, failures=not table.view.failures))

    def action_sort(self, step: int) -> None:
        self.results.table.sort_by_next(step)

    def action_invert(self) -> None:
        self.results.table.sort_by(self.results.table.view.sort)

    def action_help(self) -> None:
        self.push_screen(TextDialog("Help", partial(help_for, self.page)))

    def action_telemetry(self) -> None:
        def readings() -> Sequence[Reading]:
            return self.controller.sensors.readings if self.page is self.chooser else self.controller.readings

        self.push_screen(TextDialog("Telemetry", lambda _: monitor.full(readings())))

    def action_changes(self) -> None:
        if self.controller.changes:
            self.show_changes("What the re-run changed", self.controller.changes)

    def show_changes(self, title: str, changes: Diff) -> None:
        self.push_screen(TextDialog(title, cache(partial(sections.changes, changes))))
