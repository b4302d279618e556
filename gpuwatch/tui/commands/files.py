"""The commands that reach outside: the editor, the clipboard, exports and saved sessions."""

import subprocess
from functools import partial
from pathlib import Path

from textual.app import SuspendNotSupported

from gpuwatch.errors import InputError
from gpuwatch.report.failure import command_of
from gpuwatch.report.names import WorkloadKey
from gpuwatch.text import printable
from gpuwatch.tui import prompts
from gpuwatch.tui.commands.viewing import Viewing
from gpuwatch.tui.editor import editor_command, place_of
from gpuwatch.tui.state import sessions
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.engine_thread import in_background
from gpuwatch.workloads.digests import stamp


class Files(Viewing):
    editing = False  # Ctrl+C is then meant for the editor.

    def action_edit(self) -> None:
        if not (self.case and (place := place_of(self.case))):
            return
        try:
            command, path = editor_command(place)
        except InputError as error:
            return self.complain(str(error))
        before, self.editing = stamp(path), True
        try:
            with self.suspend():  # A run or a watch goes on meanwhile.
                problem = _edit(command)
        except SuspendNotSupported:
            problem = _edit(command)
        self.editing = False
        if problem:
            self.complain(problem)
        elif stamp(path) != before and not self.controller.watching:
            self.tell(f"{place.file} has changed. r runs it, and w runs it at every save.")

    def action_copy(self) -> None:
        if case := self.case:
            command = printable(command_of(case))
            self.copy_to_clipboard(command)
            self.notify(command, title="Sent to the terminal's clipboard")

    def action_export(self) -> None:
        def start(path: Path | None) -> None:
            from gpuwatch.report.exports import export  # The first frame must not wait for it.

            if path:
                session = self.controller.board.on_screen()
                write = session.save if path.suffix.lower() == ".json" else partial(export, session)

                def work() -> None:
                    with self.controller.engine_thread.saving:  # So that quitting waits for it.
                        write(path)

                in_background(
                    self.post,
                    partial(write, path) if self.controller.task else work,  # A watch holds that lock.
                    lambda _: self.tell(f"Exported to {path}"),
                    lambda message: self.complain(f"Not exported: {message}"),
                )

        self.push_screen(prompts.export_path(len(self.controller.board.cases)), start)

    def action_history(self) -> None:
        from gpuwatch.tui.history.screen import HistoryScreen

        if self.screen is self.page:
            self.push_kept(
                "history", lambda: HistoryScreen(self.controller, self._selected_workload, self._picked)
            )

    def _selected_workload(self) -> WorkloadKey | None:
        group = self.results.table.group if self.current_mode == "results" else None
        return group[0] if group else None

    def _picked(self, path: Path, compare: bool) -> None:
        if compare:
            work = partial(sessions.compared, path, self.controller.board.as_session())
            show = partial(self.show_changes, f"From {path.name} to the results on screen")
            in_background(self.post, work, show, self.complain)
        else:
            in_background(self.post, partial(sessions.opened, path), self._opened, self.complain)

    def _opened(self, board: Board) -> None:
        if self.controller.busy:
            return self.complain("A run is under way. Stop it to open a session.")
        self.controller.show(board)
        self.action_results()


def _edit(command: list[str]) -> str:
    """Return what went wrong. Nothing may be raised while the application is suspended."""
    try:
        status = subprocess.call(command)
    except OSError as error:
        return f"Cannot start the editor {command[0]}: {error.strerror}."
    return f"The editor {command[0]} ended with status {status}." if status else ""
