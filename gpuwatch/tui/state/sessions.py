"""Opening and comparing sessions. These block, so they run off the UI thread."""

from dataclasses import replace
from pathlib import Path

from gpuwatch.session.diff import Diff, diff
from gpuwatch.session.session import Session
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.explainer import explain
from gpuwatch.tui.state.precedence import GivingWay

_EXPLAINED_FIRST = 5000  # Cases. Any more would delay the first frame.


def board_of(session: Session, path: Path | None) -> Board:
    board = Board.of(session, path)
    explain(board, _EXPLAINED_FIRST)
    return board


def opened(path: Path) -> Board:
    from gpuwatch.session.store import load

    return board_of(load(path), path)


def compared(path: Path, session: Session) -> Diff:
    """What changed from the saved session to this one."""
    from gpuwatch.session.store import load

    return diff(load(path), session)


def rerun_changes(previous: Session, session: Session) -> Diff:
    """What was not run again is still on the board, so it is not missing."""
    keys, ids = {case.key for case in GivingWay(session.cases)}, {case.id for case in session.cases}
    again = [case for case in GivingWay(previous.cases) if case.id in ids]
    if not any(case.key in keys for case in again):  # Perhaps it ran on another machine.
        keys = {case.key for case in again}
    places = {key[:2] for key in keys}
    old = replace(
        previous,
        cases=[case for case in GivingWay(again) if case.key in keys],
        devices=[device for device in previous.devices if (device.host, device.id) in places],
        sources={name: digest for name, digest in previous.sources.items() if name in session.sources},
    )
    return diff(old, session)
