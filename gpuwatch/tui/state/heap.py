"""Keeping a large board out of the garbage collector's way: walking 100,000 results takes it a second."""

import gc

from gpuwatch.tui.state import precedence
from gpuwatch.tui.state.board import Board

_STEP = 4000  # Results; a collection walks them in about 30 ms.
_QUIET_SECONDS = 1.0


class Heap:
    """Results hold no cycles, so one that is frozen is still freed when a re-run replaces it."""

    def __init__(self) -> None:
        self._board: Board | None = None
        self._frozen = 0  # Rows.

    def keep_up(self, board: Board) -> None:
        if board is not self._board:
            if self._frozen:
                gc.unfreeze()  # Frozen garbage may refer to the old board.
            self._board, self._frozen = board, 0
        grown = len(board.cases) - self._frozen
        if grown >= _STEP and precedence.since_key() > _QUIET_SECONDS:
            # Garbage that is frozen stays, but sparing it is not worth a visible stall.
            gc.collect(2 if self._frozen and grown < 2 * _STEP else 1)
            gc.freeze()
            self._frozen += grown
