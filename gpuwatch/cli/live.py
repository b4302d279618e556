"""A headless run as it happens: a progress bar on a terminal, and plain lines in a pipe."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from gpuwatch.cli.common import Exit, console, exit_status, print_lines, remark
from gpuwatch.engine import events
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.planning.plan import Plan
from gpuwatch.model.results import CaseResult
from gpuwatch.report.names import Devices
from gpuwatch.report.text import case_line, device_lines, summary_lines
from gpuwatch.session.session import Session
from gpuwatch.text import count_of, one_line, printable


class Live:
    """A listener that prints."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._session = Session()
        self._devices: Devices = {}
        self._soak: float | None = None
        self._soaked: dict[tuple[str, str, str], CaseResult] = {}
        self._announced: set[tuple[str, str]] = set()
        self._failed = self._iterations = self._faults = 0
        self._lost_report = False
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[count]}", markup=False),
            TimeRemainingColumn(),
            console=console(),
            transient=True,
            disable=not console().is_terminal,
        )
        self._task = self._bar.add_task("Finding devices", total=None, count="")

    @contextmanager
    def showing(self) -> Iterator[None]:
        self._show_bar()
        try:
            yield
        finally:
            self._hide_bar()

    def run(self, engine: Engine, plan: Plan) -> tuple[Session, Exit]:
        with self.showing():
            session = engine.run(plan, self)
        status = exit_status(session)
        return session, Exit.USAGE if status == Exit.PASSED and self._lost_report else status

    def __call__(self, event: events.Event) -> None:
        try:
            self._show(event)
        except (OSError, SystemExit):
            # The reader has gone (`| head`, or a closed terminal). The run still finishes and is saved.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _show(self, event: events.Event) -> None:
        match event:
            case events.Preparing(activity, done, total):
                share = f"{done / total:.0%}" if total else ""
                self._bar.update(
                    self._task, description=one_line(activity), completed=done, total=total, count=share
                )
            case events.Started(session):
                self._session, self._soak = session, session.options.get("soak")
                self._failed, self._announced = 0, set()
                self._show_bar()
                self._devices = {(device.host, device.id): device for device in session.devices}
                self._bar.reset(
                    self._task, total=self._soak or session.planned, description="Running", count=""
                )
                print_lines(device_lines(session.devices))
            case events.CaseFinished(result, planned):
                self._finished(result, planned)
            case events.CaseAmended(result) if result.soak:
                self._soaking(result)
            case events.Notice(message, lost_report):
                self._lost_report |= lost_report
                console(stderr=True).print(printable(message), style="yellow")
            case events.Waiting(standing):
                self._hide_bar()
                _report_standing(standing)
                remark("\nWatching for saves. Ctrl+C stops.")
            case events.Finished(session, path):
                self._hide_bar()
                print_lines(summary_lines(session))
                if path:
                    console().print(one_line(f"Report: {path}"))

    def _finished(self, result: CaseResult, planned: int) -> None:
        self._failed += result.failed
        workload = result.source, result.workload
        if self._bar.disable:
            if result.failed or not self._quiet:
                print(case_line(result, self._devices), flush=True)
        elif result.failed and workload not in self._announced:
            self._announced.add(workload)
            print_lines([case_line(result, self._devices)])
        if not (self._soak or self._bar.disable):
            done = len(self._session.cases)
            count = f"{done:,}/{planned:,}" + (f", {self._failed:,} failed" if self._failed else "")
            doing = "Shrinking" if done == planned and self._failed else one_line(result.workload)[:24]
            self._bar.update(
                self._task, description=f"{doing:<16}", completed=done, total=planned, count=count
            )

    def _soaking(self, result: CaseResult) -> None:
        earlier = self._soaked.get(result.key)
        self._soaked[result.key] = result
        if result.failed and not (earlier and earlier.failed):
            print_lines([case_line(result, self._devices)])
        if self._bar.disable:
            return
        for case, sign in ((result, 1), (earlier, -1)):  # A cluster has too many to add them all up again.
            if case and case.soak:
                self._iterations += sign * case.soak.iterations
                self._faults += sign * case.soak.failed
        count = f"{count_of(self._iterations, 'iteration')}, {self._faults:,} failed"
        elapsed = self._bar.tasks[0].elapsed or 0
        self._bar.update(self._task, description="Soaking", completed=elapsed, count=count)

    def _show_bar(self) -> None:
        if console().is_terminal:
            self._bar.start()

    def _hide_bar(self) -> None:
        if self._bar.live.is_started:
            with suppress(OSError):
                self._bar.stop()


def _report_standing(standing: Session) -> None:
    failed = [case for case in standing.cases if case.failed]
    for word, cases in (("FAIL", failed), ("INCOMPLETE", [case for case in standing.cases if case.not_run])):
        if counts := Counter(case.workload for case in cases):
            listed = ", ".join(f"{name} ({count_of(count, 'case')})" for name, count in counts.items())
            line = f"{word} still stands for what this save did not affect: {listed}"
            console().print(one_line(line), style="red")


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat a closed terminal and a scheduler's SIGTERM like Ctrl+C, so that the session is saved."""

    def interrupt(number: int, frame: object) -> None:
        raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # A signal that is being ignored, as under nohup, stays so.
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
