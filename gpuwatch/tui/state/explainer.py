"""Keeping each group's cause up with its cases, without ever making a key wait."""

import time
from collections.abc import Callable
from functools import partial

from gpuwatch.model.results import CaseResult
from gpuwatch.report.causes import Cause, causes
from gpuwatch.report.names import WorkloadKey
from gpuwatch.session.pairing import DeviceKey
from gpuwatch.tui.state import precedence
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.engine_thread import in_background
from gpuwatch.tui.state.task import Front

_AT_ONCE = 300  # Cases; about 5 ms.
_QUIET_SECONDS = 1.0
_WHILE_LIVE = 0.1  # Of the time, at most, is spent on causes that will change again.

_Found = dict[DeviceKey, Cause]


def explain(board: Board, most_cases: int) -> None:
    """Bring up to date as many workloads as have so many cases in all."""
    for workload in list(board.unexplained):
        if (count := len(board.rows_by_workload[workload])) <= most_cases:
            most_cases -= count
            del board.unexplained[workload]
            _adopt(board, workload, _work(board, workload)())


def _work(board: Board, workload: WorkloadKey) -> Callable[[], _Found]:
    """In mid-run, results from before an edit and after it would make up a cause between them."""
    rows, run = board.rows_by_workload[workload], board.run
    cases: list[CaseResult] = []
    if run and run.live and board.previous is not None:
        cases = [board.cases[row] for row in rows if board.runs[row] is run]
    return partial(causes, cases or board.cases_of(workload))


def _adopt(board: Board, workload: WorkloadKey, found: _Found) -> None:
    for device, cause in found.items():
        tally = board.cells.get(workload, {}).get(device)
        if tally is not None and cause.example.failed == bool(tally.failed):
            board.causes[workload, device] = cause
    board.revision += 1


class Explainer:
    """Small workloads are explained at once, and large ones on a thread, one at a time."""

    def __init__(self, front: Front, board: Callable[[], Board]) -> None:
        self._front, self._board = front, board
        self._busy, self._due = False, 0.0

    def update(self) -> None:
        board = self._board()
        explain(board, _AT_ONCE)
        # A run's causes are about to change again, and the thread would halve the speed of the keys.
        early = time.monotonic() < self._due or precedence.since_key() < _QUIET_SECONDS
        if self._busy or not board.unexplained or (early and board.run and board.run.live):
            return
        workload, began, rows = next(iter(board.unexplained)), time.monotonic(), board.cases
        del board.unexplained[workload]
        self._busy = True

        def done(found: _Found) -> None:
            if board.cases is rows:
                _adopt(board, workload, found)
            self._due = began + (time.monotonic() - began) / _WHILE_LIVE
            self._resume()

        def failed(message: str) -> None:
            self._front.tell(message, bad=True)
            self._resume()

        in_background(self._front.post, _work(board, workload), done, failed)

    def _resume(self) -> None:
        self._busy = False
        self._front.redraw()
