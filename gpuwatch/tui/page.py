"""What the full screens have in common."""

from functools import cached_property
from typing import ClassVar

from textual import events
from textual.message import Message
from textual.screen import Screen

from gpuwatch.model.results import CaseResult
from gpuwatch.tui.frames import frame_timer

_MEDIUM, _WIDE, _TALL = 124, 170, 36


class Page(Screen[None]):
    # Secondary panes fold away as these classes change.
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_MEDIUM, "-medium"), (_WIDE, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (_TALL, "-tall")]  # noqa: RUF012

    TOPICS: ClassVar[tuple[str, ...]] = ()  # Those of the help that come first.

    BLANK = True  # Its own background needs no rendering.

    _update_timer = cached_property(frame_timer)
    _styled_for = ""

    def post_message(self, message: Message) -> bool:
        # Textual matches every widget against the style sheet again at each return, which is slow.
        if isinstance(message, events.ScreenResume):
            message.refresh_styles = self._styled_for not in ("", self.app.theme)
            self._styled_for = self.app.theme
        return super().post_message(message)

    # The classes follow a resize a little late, so code asks the size itself.

    @property
    def narrow(self) -> bool:
        return self.app.size.width < _MEDIUM

    @property
    def wide(self) -> bool:
        return self.app.size.width >= _WIDE

    @property
    def tall(self) -> bool:
        return self.app.size.height >= _TALL

    @property
    def current(self) -> CaseResult | None:
        """The case that `E`, `.`, `s`, `m` and `c` act on."""
        return None

    def redraw(self) -> None:
        """Catch up with the controller."""

    def action_close(self) -> None:
        if self.app.screen is self:  # Keys typed ahead can ask twice.
            self.app.pop_screen()

    def on_screen_resume(self) -> None:
        self.redraw()
