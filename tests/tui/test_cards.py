"""The grid of cards."""

import threading
from dataclasses import replace
from pathlib import Path

import pytest

from gpuwatch.cards.fleet import judge_cards
from gpuwatch.engine import events
from gpuwatch.session.session import Session
from gpuwatch.tui.state import board as board_module
from gpuwatch.tui.state import controller
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.task import Task
from tests.cards.made_up import change_readings, merged, node
from tests.tui.script import using

pytestmark = pytest.mark.usefixtures("workdir")


async def test_a_thousand_cards_fit_and_the_bad_ones_lead_to_their_cases():
    nodes = [node(number, step=1000, cards=7 if number == 40 else 8) for number in range(125)]
    change_readings(nodes[111], "cuda:3", ecc_uncorrected=2)
    async with using(saved=merged(nodes, 8), size=(130, 40)) as user:
        await user.sees("FAIL", "1 bad card, 1 missing card", "C cards", "node111 cuda:3  health: ")
        await user.press("C")
        await user.sees("999 cards on 125 nodes", f"UUID {112:028x}0003", "2 uncorrected ECC errors")
        grid = user.screen.partition("1 bad  ")[0]
        assert (grid.count("○"), grid.splitlines()[3].count("✗"), grid.count("?")) == (998, 1, 1)
        await user.press("tab")
        await user.sees("1 card is missing")
        await user.press("G")
        await user.sees("node124 cuda:7")
        await user.press("tab", "right", "enter")
        await user.sees("host=node111 device=cuda:4")
        assert (user.table.current.host, user.table.current.device) == ("node111", "cuda:4")


async def test_a_node_wider_than_the_screen_wraps_and_a_run_is_judged_as_it_goes():
    wide = node(0, cards=100, step=1000, host="[b]box")
    async with using(saved=wide) as user:
        board = user.controller.board = Board()
        board.begin(live := replace(wide, cases=[], telemetry=[], complete=False))
        user.app.redraw()
        await user.press("C")
        await user.sees("· 100 not tested")
        change_readings(wide, "cuda:99", xids=(79,))
        live.telemetry = wide.telemetry
        await user.sees("1 bad card", "✗ 1 bad")
        await user.press("tab")
        await user.sees("[b]box cuda:99", "Xid 79")


@pytest.mark.parametrize(("errors", "verdict"), [(0, " PASS "), (2, " FAIL ")])
async def test_a_large_run_has_no_verdict_until_a_thread_has_judged_its_cards(monkeypatch, errors, verdict):
    change_readings(session := node(0, cards=1), "cuda:0", ecc_uncorrected=errors)
    go = threading.Event()
    async with using(saved=session) as user:
        monkeypatch.setattr(board_module, "_JUDGED_AT_ONCE", 0)
        monkeypatch.setattr(controller, "judge_cards", lambda run: go.wait(30) and judge_cards(run))
        user.controller.board = Board()
        finished = [events.CaseFinished(case, session.planned) for case in session.cases]
        for event in (events.Started(session), *finished, events.Finished(session, Path("large.json"))):
            user.controller.inbox.put(Task(), event)
        await user.sees("large.json", " RUNNING ")
        assert user.controller.board.status != "pass"
        go.set()
        await user.sees(verdict)


def test_a_case_that_passes_again_does_not_clear_its_card():
    change_readings(sick := node(0, cards=1), "cuda:0", ecc_uncorrected=2)
    board = Board.of(sick, Path("saved.json"))
    again = Session("2026-01-02T00:00:00+00:00", 1, True, 1, devices=sick.devices, cases=sick.cases[:1])
    board.begin(again)
    board.add(again.cases[0])
    board.finish(again, None)
    assert board.status == board.on_screen().status == "fail"
