"""The line where a filter is typed."""

from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from gpuwatch.errors import InputError
from gpuwatch.tui.paint import ACCENT, BAD, line
from gpuwatch.tui.table.query import Filter
from gpuwatch.tui.table.widget import CaseTable
from gpuwatch.tui.widgets import Field, Label


class FilterBar(Horizontal):
    def __init__(self, table: CaseTable) -> None:
        super().__init__()
        self._table, self._slash, self._problem = table, Label(id="slash"), Label(id="problem")
        self.field = Field(placeholder="such as: softmax device=opencl:0 k>8 limit>50%")
        self.display = False

    def compose(self) -> ComposeResult:
        self._slash.show(line(("/", f"bold {ACCENT}")))
        yield from (self._slash, self.field, self._problem)

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self.field)

    def close(self) -> None:
        self.screen.set_focus(self._table)
        self.field.value, self.display = "", False

    def follow(self) -> None:
        """Show a filter that was set some other way."""
        if not self.field.has_focus and self.field.value.strip() != (text := self._table.view.filter.text):
            self.field.value, self.display = text, bool(text)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value != self.field.value:  # More has been typed already.
            return
        problem = ""
        try:
            terms = Filter.parse(event.value, self._table.outline.board.index.names)
            if terms != self._table.view.filter:
                self._table.set_view(replace(self._table.view, filter=terms))
        except InputError as error:
            problem = f" {error}"
        self._problem.show(line((problem, BAD)), layout=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not self._problem.shown:
            self.screen.set_focus(self._table)
            self.display = bool(event.value.strip())
