"""The small widgets that every screen uses."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.reactive import Reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.suggester import Suggester
from textual.widget import Widget
from textual.widgets import Input, Static

_UNTIL_DIRTY = 0.002  # By then the screen knows what else it has to draw.
_SCROLLING: list[BindingType] = [
    Binding("j", "scroll_down", show=False),
    Binding("k", "scroll_up", show=False),
    Binding("g", "scroll_home", show=False),
    Binding("G", "scroll_end", show=False),
]


class Field(Input):
    """One line of input."""

    # The stock input lays out the whole screen again for every character.
    virtual_size = Reactive(Size(0, 0))

    def __init__(
        self,
        value: str = "",
        placeholder: str = "",
        *,
        id: str | None = None,
        suggester: Suggester | None = None,
    ) -> None:
        super().__init__(value, placeholder, id=id, suggester=suggester, compact=True)
        self.cursor_blink = False  # Nothing is redrawn while idle.


class Label(Static):
    """Text that is redrawn only when it changes."""

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(markup=False, id=id, classes=classes)
        self.shown = Content()

    def show(self, content: Content, *, layout: bool = False) -> None:
        """Laying out is the slow part of an update, so it is done only when the height may change."""
        if not content.is_same(self.shown):
            if not layout and self.styles.is_auto_height:
                layout = content.plain.count("\n") != self.shown.plain.count("\n")
            self.shown = content
            self.update(content, layout=layout)


class Later:
    """Calls a function once, after the next frame, by the earliest of the times that it was asked for."""

    def __init__(self, widget: Widget, callback: Callable[[], None]) -> None:
        self._widget, self._callback = widget, callback
        self._due: asyncio.TimerHandle | None = None

    def ask(self, delay: float = 0.0) -> None:
        loop = asyncio.get_running_loop()
        when = loop.time() + delay + _UNTIL_DIRTY
        if self._due is None or when < self._due.when():
            if self._due:
                self._due.cancel()
            self._due = loop.call_at(when, self._widget.call_after_refresh, self._call)

    def _call(self) -> None:
        self._due = None
        self._callback()


class Reader(VerticalScroll):
    """A pane of text to scroll through."""

    BINDINGS: ClassVar[list[BindingType]] = _SCROLLING


class Pager(ScrollView, can_focus=True):
    """A long text, of which only the visible lines are laid out."""

    BINDINGS: ClassVar[list[BindingType]] = _SCROLLING

    def __init__(self, classes: str) -> None:
        super().__init__(classes=classes)
        self._text, self._width = Content(), 0
        self._lines: list[Content] = []
        self._strips: dict[tuple[int, int], Strip] = {}

    def show(self, text: Content, width: int) -> None:
        if width != self._width or not (text is self._text or text.is_same(self._text)):
            self._text, self._width, self._lines, self._strips = text, width, [], {}
            for whole in text.split(allow_blank=True):
                self._lines += whole.wrap(width) if whole.cell_length > width else [whole]
            self.virtual_size = Size(0, len(self._lines))
            self.refresh()

    def render_line(self, y: int) -> Strip:
        key = number, width = self.scroll_offset.y + y, self.size.width
        if key not in self._strips:
            text, style = self._lines[number] if number < len(self._lines) else Content(), self.visual_style
            strip = Strip(text.render_segments(style))
            self._strips[key] = strip.adjust_cell_length(width, style.rich_style)
        return self._strips[key]
