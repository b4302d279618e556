"""The frame of every dialog, and the one that only shows text."""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.screen import ModalScreen
from textual.strip import Strip

from gpuwatch.tui.frames import frame_timer
from gpuwatch.tui.paint import line
from gpuwatch.tui.widgets import Pager

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", show=False)]
    _update_timer = cached_property(frame_timer)

    def __init__(self, title: str, hint: str = "esc closes") -> None:
        super().__init__()
        self._title, self._hint = title, hint
        self._behind: list[Strip] = self.app.screen._compositor.render_strips()

    def render_lines(self, crop: Region) -> list[Strip]:
        """What was on screen, as it was. Textual's own translucent backdrop takes 30 ms for every frame."""
        if not self._behind or (self._behind[0].cell_length, len(self._behind)) != self.size:
            return super().render_lines(crop)
        return [strip.crop(crop.x, crop.right) for strip in self._behind[crop.y : crop.bottom]]

    def post_message(self, message: Message) -> bool:
        if isinstance(message, events.ScreenResume):
            message.refresh_styles = False  # It has only just been styled.
        return super().post_message(message)

    def on_mount(self) -> None:
        frame = self.query_one(".frame")
        frame.border_title, frame.border_subtitle = line(self._title), line(self._hint)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()

    def action_close(self, answer: T | None = None) -> None:
        # Keys typed ahead can ask twice, and the second would close the screen beneath.
        if self.app.screen is self:
            self.dismiss(answer)

    def redraw(self) -> None:
        """Catch up with the controller."""


class TextDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter", "close", show=False)]

    def __init__(self, title: str, text: Callable[[int], Content]) -> None:
        """`text` is given the width."""
        super().__init__(title, "↑↓ scrolls · esc closes")
        self._text, self._pager = text, Pager(classes="frame")

    def compose(self) -> ComposeResult:
        self.redraw()
        yield self._pager

    def redraw(self) -> None:
        width = max(10, min(self.app.size.width - 2, 104) - 5)  # Inside the frame that app.tcss gives it.
        self._pager.show(self._text(width), width)

    def on_resize(self) -> None:
        self.redraw()
