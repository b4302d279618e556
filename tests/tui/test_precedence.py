"""What waits for a key, and goes on afterwards."""

import gc
import math
import time

from gpuwatch.tui.state import heap, precedence
from gpuwatch.tui.state.board import Board
from tests.tui.script import session_of, sweep, using


async def test_the_collector_is_held_off_for_a_key_and_no_longer(monkeypatch):
    before = gc.get_threshold()
    async with using(saved=session_of(sweep())) as user:
        await user.press("j")
        await user.until(lambda: gc.get_threshold() == before)
        monkeypatch.setattr(precedence, "_KEY_SECONDS", 60)
        await user.press("k")
        assert gc.get_threshold()[0] == 0
    assert gc.get_threshold() == before


def test_a_long_loop_waits_for_a_key_but_a_held_key_cannot_stop_it(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(precedence, "_pressed", -math.inf)
    items = precedence.GivingWay(range(100))
    assert list(items) == list(range(100)) and not waits
    monkeypatch.setattr(precedence, "_KEY_SECONDS", 60)
    precedence.key_pressed()
    assert list(items) == list(range(100)) and len(waits) == 1


def test_a_large_board_is_frozen_until_it_is_replaced(monkeypatch):
    monkeypatch.setattr(heap, "_STEP", 10)
    monkeypatch.setattr(precedence, "_pressed", -math.inf)
    kept, board = heap.Heap(), Board.of(session_of(sweep()), None)
    kept.keep_up(board)
    assert not any(each is board.cases for each in gc.get_objects())
    kept.keep_up(Board())
    assert any(each is board.cases for each in gc.get_objects())
