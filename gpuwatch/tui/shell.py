"""What the application's commands stand on: its screens, its messages, and which actions work now."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from textual import events
from textual.app import App
from textual.await_complete import AwaitComplete
from textual.notifications import SeverityLevel

from gpuwatch.engine.options import RunOptions
from gpuwatch.model.results import CaseResult
from gpuwatch.text import printable
from gpuwatch.tui.actions import NAMES
from gpuwatch.tui.availability import possible_actions
from gpuwatch.tui.choose.screen import ChooseScreen
from gpuwatch.tui.dialogs.dialog import Dialog
from gpuwatch.tui.page import Page
from gpuwatch.tui.state import precedence, reruns
from gpuwatch.tui.state.controller import Controller

if TYPE_CHECKING:
    from gpuwatch.engine.engine import Engine
    from gpuwatch.tui.watch.screen import ResultsScreen


class Shell(App[None]):
    def __init__(self, options: RunOptions, make_engine: Callable[[], "Engine"] | None) -> None:
        # With ANSI colours Textual drops colour altogether, where it would otherwise paint in greys.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.animation_level = "none"
        self.controller = Controller(self, options, make_engine)
        self._loop_of_ui: asyncio.AbstractEventLoop | None = None
        self._offered: set[str] = set()
        self._styled_for = self.theme

    def on_load(self) -> None:
        self._loop_of_ui = asyncio.get_running_loop()

    def on_unmount(self) -> None:
        precedence.release_collector()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown) and not event.is_forwarded:
            precedence.key_pressed()
            precedence.hold_collector()
            self.controller.inbox.key_pressed()
        # A binding would act only after the keys typed behind it had been taken for commands.
        slash = isinstance(event, events.Key) and event.key == "slash"
        if slash and "filter" in self.possible and self.screen is self.results:
            return self.results.open_filter()
        await super().on_event(event)

    # Screens.

    @cached_property
    def chooser(self) -> ChooseScreen:
        return ChooseScreen(self.controller)

    @cached_property
    def results(self) -> "ResultsScreen":
        """It needs NumPy, for which the chooser's first frame must not wait."""
        from gpuwatch.tui.watch.screen import ResultsScreen

        return ResultsScreen(self.controller)

    @property
    def page(self) -> Page | None:
        """The topmost full screen."""
        return next((screen for screen in reversed(self.screen_stack) if isinstance(screen, Page)), None)

    @property
    def case(self) -> CaseResult | None:
        return self.page.current if self.page else None

    @property
    def shown_path(self) -> Path | None:
        run = self.controller.board.run
        return run.path if run else None

    def _go(self, mode: str) -> None:
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.switch_mode(mode)
        self.redraw()

    def delay_update(self, delay: float = 0.05) -> None:
        """Textual would draw nothing for this long after each change of mode."""

    def refresh_css(self, animate: bool = True) -> None:
        # Textual also parses the style sheet again for each new mode, though only a theme changes it.
        if self._styled_for != self.theme:
            self._styled_for = self.theme
            super().refresh_css(animate)

    def push_kept(self, name: str, make: Callable[[], Page]) -> None:
        """Building a screen takes longer than drawing it, so each is built once."""
        if not self.is_screen_installed(name):
            self.install_screen(make(), name)
        self.push_screen(name)

    def pop_screen(self) -> AwaitComplete:
        # Keys typed ahead can ask for one too many.
        return super().pop_screen() if len(self.screen_stack) > 1 else AwaitComplete()

    def action_choose(self) -> None:
        if self.chooser.cancel_pending():
            self.controller.stop()
        self._go("chooser")

    def action_results(self) -> None:
        self._go("results")

    # The controller's view of the application.

    def post(self, callback: Callable[[], object], delay: float = 0.0) -> None:
        """Have the UI thread call this. Any thread may ask, even after the application has ended."""
        if loop := self._loop_of_ui:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(loop.call_later, delay, self.call_later, self._if_open, callback)

    def _if_open(self, callback: Callable[[], object]) -> None:
        if self.is_running and self.screen_stack and not self._exit:
            callback()

    def redraw(self) -> None:
        self.controller.keep_up()
        if "results" in vars(self):  # Other screens act on its selection, so it keeps up even when hidden.
            self.results.table.show(self.controller.board)
        for screen in self.screen_stack:
            if isinstance(screen, Page | Dialog) and screen.is_mounted:
                screen.redraw()
        self.offer_actions()

    def tell(self, message: str, *, bad: bool = False) -> None:
        self.notify(message, severity="error" if bad else "information")

    def complain(self, message: str) -> None:
        self.tell(message, bad=True)

    def refused(self, message: str, *, chosen: bool) -> None:
        if chosen:
            self.chooser.refuse(message)
            self.action_choose()
        else:
            self.complain(message)
            self.redraw()

    def toggle_watching(self) -> None:
        reruns.toggle_watching(self.controller)

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        timeout = timeout or (10 if severity == "error" else 4)
        super().notify(printable(message), title=title, severity=severity, timeout=timeout, markup=False)

    # Which actions work now.

    @property
    def possible(self) -> set[str]:
        results = self.results if self.current_mode == "results" else None
        return possible_actions(self.controller, self.page, self.chooser, results)

    def offer_actions(self) -> None:
        if (offered := self.possible) != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in NAMES or action in self.possible

    def on_case_table_changed(self) -> None:
        self.offer_actions()
