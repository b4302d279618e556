"""The ways to run again what is on the board."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuwatch.engine import events
from gpuwatch.model.results import NO_DEVICE, CaseResult
from gpuwatch.report.names import shape_text
from gpuwatch.session.session import Session
from gpuwatch.tui.state.controller import Controller
from gpuwatch.tui.state.precedence import GivingWay
from gpuwatch.tui.state.runs import BoardRun
from gpuwatch.tui.state.task import Task

if TYPE_CHECKING:
    from gpuwatch.engine.engine import Engine
    from gpuwatch.engine.planning.plan import Plan

# Chooses among every row. It is called on the engine's thread, as there may be 100,000.
Pick = Callable[[list[CaseResult]], list[CaseResult]]

_SHRINK_SECONDS = 15.0
_NOT_KEPT = ("sanitize", "soak", "quick")  # Of a run's options, when one of its workloads is sanitized.


def run_again(controller: Controller) -> None:
    if options := controller.options:
        controller.start(
            lambda engine, task: engine.plan(options, task.listener), Task(scope="files", watchable=True)
        )
    else:
        repeat(controller, list, whole=True)


def toggle_watching(controller: Controller) -> None:
    if not controller.toggle_watching():  # Only a run tells which files to watch.
        run_again(controller)


def run_new_seeds(controller: Controller) -> None:
    if options := controller.options:
        options = replace(options, seeds=_new_seeds(len(options.seeds) or 3))
        controller.start(lambda engine, task: engine.plan(options, task.listener), Task())
    else:
        repeat(controller, _with_new_seeds)


def _with_new_seeds(cases: list[CaseResult]) -> list[CaseResult]:
    cases = [case for case in cases if case.device != NO_DEVICE]
    old = {case.seed for case in cases}
    new = dict(zip(old, _new_seeds(len(old)), strict=True))
    return [replace(case, seed=new[case.seed]) for case in GivingWay(cases)]


def repeat(controller: Controller, pick: Pick, *, soak: float | None = None, whole: bool = False) -> None:
    """Run exactly these again. A case that was soaked is soaked again, as once proves nothing of it."""
    session, runs = controller.board.as_session(), list(controller.board.runs)

    def planner(engine: "Engine", task: Task) -> "Plan":
        from gpuwatch.engine.planning.rerun import outdated_passes

        cases = pick(session.cases)
        rows = GivingWay(zip(session.cases, runs, strict=True))
        soaks = {case.id: run.soak for case, run in rows if case.soak}
        seconds = soak or next((soaks.get(case.id) for case in cases if case.soak), None)
        kept = {name: value for name, value in session.options.items() if name != "soak"}
        session.options = kept | ({"soak": seconds} if seconds else {})
        # An edit that mends one case may break another, whose earlier pass must not stand.
        others = [] if seconds or whole else outdated_passes(passes_beside(cases, session.cases, runs))
        return engine.replan(session, [*cases, *others], controller.given, task.listener)

    controller.start(planner, Task(watchable=whole))


def passes_beside(
    cases: list[CaseResult], every: list[CaseResult], runs: list[BoardRun]
) -> list[tuple[Session, list[CaseResult]]]:
    """Return the other passing rows of these cases' workloads, by the session that each came from."""
    keys, workloads = {case.key for case in cases}, {(case.source, case.workload) for case in cases}
    found: dict[int, tuple[Session, list[CaseResult]]] = {}
    for case, run in GivingWay(zip(every, runs, strict=True)):
        if case.status == "pass" and (case.source, case.workload) in workloads and case.key not in keys:
            found.setdefault(id(run), (run.session, []))[1].append(case)
    return list(found.values())


def repeat_unresolved(controller: Controller) -> None:
    """Run what failed or did not run, and what a stopped run never reached."""
    if (stopped := controller.board.unfinished) is None:
        return repeat(controller, lambda cases: [case for case in GivingWay(cases) if case.unresolved])
    session = replace(
        controller.board.as_session(), options=stopped.options, complete=False, plan=stopped.plan
    )
    session.sources, session.nodes = session.sources | stopped.sources, stopped.nodes
    controller.start(
        lambda engine, task: engine.resume(session, controller.given, task.listener, keep=False),
        Task(scope="unresolved"),
    )


def sanitize(controller: Controller, case: CaseResult) -> None:
    """Run the sanitized cases of this one's workload, on every device where it has run."""
    session = controller.board.as_session()
    session.options = {name: value for name, value in session.options.items() if name not in _NOT_KEPT}
    own = controller.board.cases_of((case.source, case.workload))

    def planner(engine: "Engine", task: Task) -> "Plan":
        plan = engine.replan(session, own, replace(controller.given, sanitize=True), task.listener)
        jobs = [job for job in plan.jobs if job.case.sanitize]
        return replace(plan, jobs=jobs, owed=[each for each in plan.owed if each.sanitize])

    controller.start(planner, Task())


def shrink(controller: Controller, case: CaseResult) -> None:
    run, task = controller.board.runs[controller.board.row_of(case) or 0], controller.begin(Task())
    controller.activity = events.Preparing(f"Shrinking {case.workload}")

    def work(engine: "Engine") -> CaseResult | None:
        if task.cancelled.is_set():
            return None
        with controller.engine_thread.saving:
            result = engine.shrink(run.session, case, _SHRINK_SECONDS)
            if result.shrunk and run.path and run.path.exists() and not run.opened:
                run.session.save(run.path)
        return result

    def done(result: CaseResult | None) -> None:
        if result and result.shrunk:
            controller.board.amend(result)
            controller.front.tell(f"{case.workload} still fails at {shape_text(result.shrunk)}.")
        elif not task.cancelled.is_set():
            controller.front.tell(
                f"{case.workload} was not shrunk: it passed this time, or its size is fixed."
            )
        controller.ended(task)

    controller.engine_thread.submit(work, done, lambda message: controller.failed(task, message))
    controller.front.redraw()


def _new_seeds(count: int) -> tuple[int, ...]:
    # Short enough to read and retype.
    return tuple(secrets.SystemRandom().sample(range(10_000, 100_000 + 10 * count), count))
