"""Starts and stops runs, and turns the engine's events into the board. Its state belongs to the UI thread."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from gpuwatch.cards.fleet import Fleet, judge_cards
from gpuwatch.engine import events
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.report_copies import withdraw_copies
from gpuwatch.model.devices import Reading
from gpuwatch.session.archive import Archive
from gpuwatch.session.diff import Diff
from gpuwatch.session.session import Session
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.engine_thread import EngineThread, in_background, new_engine
from gpuwatch.tui.state.explainer import Explainer
from gpuwatch.tui.state.heap import Heap
from gpuwatch.tui.state.inbox import Inbox
from gpuwatch.tui.state.precedence import GivingWay, until_drawn
from gpuwatch.tui.state.runs import Scope
from gpuwatch.tui.state.sensors import Sensors
from gpuwatch.tui.state.sessions import rerun_changes
from gpuwatch.tui.state.task import Front, Planner, Task

if TYPE_CHECKING:
    from gpuwatch.engine.engine import Engine
    from gpuwatch.engine.planning.plan import Plan


class Controller:
    def __init__(
        self, front: Front, given: RunOptions, make_engine: Callable[[], "Engine"] | None = None
    ) -> None:
        self.given = given
        self.board = Board()
        self.options: RunOptions | None = None  # Of the run on the board; None for a saved session.
        self.task: Task | None = None
        self.activity: events.Preparing | None = None
        self.changes: Diff | None = None
        self.watching = False
        self.report: Path | None = None  # The last one saved.
        self.engine_thread = EngineThread(front.post, make_engine or (lambda: new_engine(given)))
        self.front = front
        self.sensors = Sensors(front)
        self.inbox = Inbox(front, self._apply)
        self._explainer, self._heap = Explainer(front, lambda: self.board), Heap()
        self._archive = Archive()
        self._watched: Plan | None = None
        self._last_session = Session()

    @property
    def busy(self) -> bool:
        return self.task is not None and not self.task.waiting

    @property
    def readings(self) -> Sequence[Reading]:
        run = self.board.run
        if run and self.given.ray and not run.opened:  # The cards are elsewhere: a few readings of each.
            return run.session.telemetry[-8 * len(run.session.devices) :]
        return run.session.telemetry if run and run.opened else self.sensors.readings

    def keep_up(self) -> None:
        """Before each redraw."""
        self._explainer.update()
        self._heap.keep_up(self.board)

    def run(self, options: RunOptions) -> None:
        self.start(
            lambda engine, task: engine.plan(options, task.listener),
            Task(scope="files", watchable=True, options=options),
        )

    def toggle_watching(self) -> bool:
        """Return False if there is no plan to watch yet."""
        self.watching = not self.watching
        if self.task is None and self.watching:
            if self._watched is None:
                return False
            self._watch(self._watched)
        elif self.task and self.task.scope == "workloads":
            self.task.cancelled.set()  # A run that a save started is still finished.
        self.front.redraw()
        return True

    def toggle_pause(self) -> None:
        self.inbox.paused = not self.inbox.paused
        self.front.post(self.inbox.drain, until_drawn())
        self.front.redraw()

    def stop(self) -> None:
        self.watching = False
        self._cancel()
        self.front.redraw()

    def show(self, board: Board) -> None:
        """Put a saved session on screen."""
        self.stop()
        self.inbox.clear()
        self.board, self.changes, self.task, self.activity = board, None, None, None
        self.options = self._watched = None
        self._last_session = Session()

    def close(self) -> None:
        """Blocks until a run in progress has saved."""
        if task := self.task:
            task.cancelled.set()
        self.sensors.close()
        self.engine_thread.close()

    def _cancel(self) -> None:
        if self.task:
            self.task.cancelled.set()
            if not self.task.waiting:
                self.engine_thread.stop()

    def begin(self, task: Task) -> Task:
        self._cancel()
        self.task = task
        task.listener = lambda event: self._hear(task, event)
        if not task.waiting:
            self.activity, self.inbox.paused = events.Preparing("Planning"), False
            self.inbox.drain()
        return task

    def _standing(self) -> Callable[[], Session]:
        """Return what gives the newest result of every case as of now, for the engine's thread to call."""
        drawn, last, complete = list(self.board.cases), self._last_session, self.board.unfinished is None
        devices = [device for device in self.board.devices.values() if device]

        def standing() -> Session:
            # The board may not have drawn all of the last run yet.
            cases = list({case.key: case for case in GivingWay(chain(drawn, last.cases))}.values())
            return replace(last, cases=cases, planned=len(cases), devices=devices, complete=complete)

        return standing

    def start(self, planner: Planner, task: Task) -> None:
        # A partial re-run must not turn --json or --junit into a pass while other cases fail.
        copied = task.scope != "files" and (self.given.json or self.given.junit)
        newest = self._standing() if copied else None

        def work(engine: "Engine") -> Session | None:
            standing = newest() if newest else None
            if standing is not None and task.scope == "unresolved":
                standing.complete = True  # This run takes over what was never reached.
            withdraw_copies(task.options or self.given, standing)
            task.plan = None if task.cancelled.is_set() else planner(engine, task)
            if task.plan is not None and standing is not None:
                task.plan = replace(task.plan, standing=standing)
            with self.engine_thread.saving:
                if task.plan is None or task.cancelled.is_set():
                    return None
                return engine.run(task.plan, task.listener)

        self.begin(task)
        self.engine_thread.submit(
            work, lambda session: self.ended(task, session), lambda message: self.failed(task, message)
        )

    def _watch(self, plan: "Plan") -> None:
        newest = self._standing()
        task = self.begin(Task(scope="workloads", waiting=True))

        def work(engine: "Engine") -> "Plan":
            from gpuwatch.engine.watching import watch

            with self.engine_thread.saving:
                return watch(engine, plan, newest(), task.cancelled, task.listener, self._archive)

        def done(latest: "Plan") -> None:
            self._watched = latest if self._watched is plan else self._watched
            self.ended(task)

        self.engine_thread.submit(work, done, lambda message: self.failed(task, message))

    def ended(self, task: Task, session: Session | None = None) -> None:
        if task is self.task:
            self.task = self.activity = None
            if session is not None:
                self._watched = task.plan if task.watchable else self._watched
            if self.watching and self._watched is not None:
                self._watch(self._watched)
            elif self.watching:
                self.watching = False
                self.front.post(self.front.toggle_watching)
        self.inbox.drain()

    def failed(self, task: Task, message: str) -> None:
        if task is self.task:
            self.watching = False
            self.ended(task)
            if self.board.run and self.board.run.live and not self.inbox:
                self._finish(self.board.run.session, None)
            if message:
                self.front.refused(message, chosen=task.options is not None)

    def _hear(self, task: Task, event: events.Event) -> None:
        """Called on the engine's threads."""
        if isinstance(event, events.Started | events.Waiting):
            task.waiting = isinstance(event, events.Waiting)
        if isinstance(event, events.Started) and task.cancelled.is_set():
            self.engine_thread.stop()  # The first request came just before there was a run to stop.
        if isinstance(event, events.Finished):
            self.report = event.path or self.report
            if task is self.task:
                self._last_session = event.session
        self.inbox.put(task, event)

    def _apply(self, task: Task, event: events.Event) -> None:
        match event:
            case events.Preparing() if task is self.task and not task.waiting:
                self.activity = event
            case events.Started(session):
                self._started(task, session)
            case events.CaseFinished(result, planned) if self.board.run:
                self.activity = None if task is self.task else self.activity
                self.board.run.planned = planned
                self.board.add(result)
            case events.CaseAmended(result):
                self.board.amend(result)
            case events.Notice(message):
                self.front.tell(message, bad=not event.routine)
            case events.Finished(session, path):
                self._finish(session, path, task.scope)
                self._compare(session)

    def _started(self, task: Task, session: Session) -> None:
        if task is self.task:
            self.activity = None
        if task.options and task.options != self.options:
            old, self.board, self.options = self.board, Board(), task.options
            ids = {case.id for case in old.cases}
            if task.plan and ids and any(job.case.id in ids for job in islice(task.plan.jobs, 10_000)):
                self.board.compare_with(old.as_session())
        self.changes = None
        self.board.begin(session)
        if self.options is None and not self.given.ray:
            self.sensors.follow(session.devices)

    def _finish(self, session: Session, path: Path | None, scope: Scope = "cases") -> None:
        board = self.board
        run = board.finish(session, path, scope)

        def done(fleet: Fleet) -> None:
            if board.run is run:
                board.fleet, board.judged = fleet, True
                self.front.redraw()

        if not board.judged:
            work = partial(judge_cards, board.on_screen())
            in_background(self.front.post, work, done, partial(self.front.tell, bad=True))

    def _compare(self, session: Session) -> None:
        previous, run = self.board.previous, self.board.run
        if previous is None:
            return

        def done(changes: Diff) -> None:
            if self.board.run is run:
                self.changes = changes
                self.front.redraw()

        work = partial(rerun_changes, previous, session)
        in_background(self.front.post, work, done, partial(self.front.tell, bad=True))
