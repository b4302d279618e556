"""One worker process, as the main process sees it: ask, wait, and kill it if it hangs."""

import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import IO, Any

from gpuwatch.engine.workers.descendants import CREATION_FLAGS, Descendants, kill_tree
from gpuwatch.engine.workers.environment import worker_environment
from gpuwatch.engine.workers.exit_status import describe_exit
from gpuwatch.engine.workers.log import Log, excerpt
from gpuwatch.engine.workers.stopwatch import Sampler, Stopwatch
from gpuwatch.model.findings import Finding, Location
from gpuwatch.text import format_seconds
from gpuwatch.worker import heartbeat
from gpuwatch.worker.protocol import GREETING, Dependencies, Found, Outcome, Raised, receive, send

_POLL_SECONDS = 0.05
_LAST_WORDS_SECONDS = 1.0
_START_SECONDS = 120.0
_KILL_SECONDS = 2.0
_STACK_BYTES = 1 << 16
_STACK_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)
_GONE, _SILENT = object(), object()


class WorkerLost(Exception):
    """The worker hung or died, and has been killed."""

    def __init__(self, finding: Finding, files: dict[str, str]) -> None:
        super().__init__(finding.message)
        self.finding = finding
        self.files = files


class Stopped(Exception):
    """The user stopped the work."""


class Worker:
    def __init__(self, stopping: threading.Event) -> None:
        self.device: str | None = None  # The id of the device that it has open.
        self.begun: object = None  # The last `Begin` that it was sent.
        self.timeout: float | None = None  # As `WorkerPool.timeout`.
        self.found: list[Finding] = []  # What it had found in the case whose reply was last awaited.
        self._stopping = stopping
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._page = _scratch_file()  # The heartbeat, and behind it any stack that the worker dumps.
        self._stack = ""
        self._releasing = threading.Lock()
        self._page.truncate(heartbeat.SIZE)
        self._heartbeat = heartbeat.Heartbeat(self._page.fileno())
        environment = worker_environment()
        self._process = _from_lasting_thread(lambda: self._start(environment))
        try:
            self._descendants = Descendants(self._process.pid, environment)
        except BaseException:
            self._process.kill()
            raise
        assert self._process.stderr is not None
        self._log = Log(self._process.stderr)
        self._reaper = threading.Thread(target=self._reap, name="gpuwatch-reaper", daemon=True)
        self._reaper.start()
        threading.Thread(target=self._listen, name="gpuwatch-listener", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: object) -> Any:
        self.tell(request)
        return self.reply()

    def tell(self, request: object) -> None:
        assert self._process.stdin is not None
        if self._stopping.is_set():
            raise Stopped
        self._heartbeat.announce("starting", _START_SECONDS)
        with suppress(OSError, ValueError):  # It has died; the listener is about to say so.
            send(self._process.stdin, request)

    def reply(self) -> Any:
        """Return the worker's next reply or raise its error; or else raise `WorkerLost` or `Stopped`."""
        try:
            reply = self._await_reply()
        except BaseException:
            self.kill()
            raise
        if isinstance(reply, Raised):
            raise reply.error
        return reply

    def close(self) -> None:
        """Let an idle worker release its device and leave."""
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):
            self._process.stdin.close()

    def kill(self, grace: float = 0.0) -> None:
        """End the process and its descendants, and release its files. Any thread may, more than once."""
        self._reaper.join(grace)
        if self.alive:
            kill_tree(self._process.pid)
        self._reaper.join(_KILL_SECONDS)  # A wedged driver can make a process unkillable.
        self.close()
        with self._releasing:
            if not self._page.closed:
                self._page.seek(max(heartbeat.SIZE, self._page.seek(0, os.SEEK_END) - _STACK_BYTES))
                self._stack = self._page.read().decode(errors="replace")
                self._heartbeat.close()
                self._page.close()

    def _start(self, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        descriptor = self._page.fileno()
        page = str(descriptor) if os.name == "posix" else self._page.name
        # -P: a `copy.py` in the working directory must not shadow the standard library.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "gpuwatch.worker", str(os.getpid()), page],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            pass_fds=[descriptor] if os.name == "posix" else [],
            start_new_session=True,  # Out of reach of Ctrl+C, and with no terminal to print on.
            creationflags=CREATION_FLAGS,
        )

    def _reap(self) -> None:
        self._process.wait()
        self._descendants.end()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe, suppress(EOFError, OSError):
            try:
                if any(line.endswith(GREETING) for line in pipe):
                    while True:
                        self._replies.put(self._with_output(receive(pipe)))
            finally:
                self._replies.put(_GONE)

    def _with_output(self, reply: object) -> object:
        """Keep what was printed during a failed case, such as a kernel's `printf`."""
        if isinstance(reply, Dependencies | Found):
            return reply
        output = self._log.before_reply()
        findings = reply.result.findings if isinstance(reply, Outcome) and reply.result else []
        if findings and not findings[0].log:
            findings[0] = replace(findings[0], log=excerpt(output))
        return reply

    def _await_reply(self) -> Any:
        sampler, stopwatch = Sampler(self._process.pid), Stopwatch(_START_SECONDS)
        timed: heartbeat.Activity | None = None
        files: dict[str, str] = {}
        self.found = []
        while not self._stopping.is_set():
            alive = self.alive
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS if alive else _LAST_WORDS_SECONDS)
            except queue.Empty:
                reply = _SILENT if alive else _GONE  # A child of its own may hold the pipe open.
            if isinstance(reply, Dependencies):
                files |= reply.files
            elif isinstance(reply, Found):
                self.found = reply.findings
            elif reply is _SILENT:
                activity = self._heartbeat.read()
                if activity != timed:
                    timed, stopwatch = activity, Stopwatch(self._limit(activity) + activity.grace)
                elif stopwatch.expired or stopwatch.left_stopped:
                    raise WorkerLost(self._timeout(activity, stopwatch.left_stopped), files)
                if stopwatch.due:
                    stopwatch.add(sampler.sample())
            elif reply is not _GONE:
                return reply
            elif not self._stopping.is_set():
                raise WorkerLost(self._crash(self._heartbeat.read()), files)
        raise Stopped

    def _limit(self, activity: heartbeat.Activity) -> float:
        """No deadline is shorter than --timeout, so raising that is a remedy for every one."""
        return max(activity.seconds, self.timeout or 0)

    def _timeout(self, activity: heartbeat.Activity, stopped: float | None) -> Finding:
        self._ask_for_stack()
        self.kill()
        limit = self._limit(activity)
        if stopped:
            message = f"The worker was left suspended for {format_seconds(stopped)} while {activity.what}."
        else:
            message = f"No answer within {format_seconds(limit)} while {activity.what}."
            if self.timeout is not None:
                message += f" If it is only slow, raise --timeout above {limit:.4g}."
        return self._finding("timeout", message, activity)

    def _ask_for_stack(self) -> None:
        if not hasattr(signal, "SIGURG"):
            return
        with suppress(OSError, ValueError):  # Another thread has killed it.
            sizes = [os.fstat(self._page.fileno()).st_size]
            self._process.send_signal(signal.SIGURG)
            for _ in range(int(_LAST_WORDS_SECONDS / _POLL_SECONDS)):
                time.sleep(_POLL_SECONDS)
                sizes.append(os.fstat(self._page.fileno()).st_size)
                if sizes[0] < sizes[-2] == sizes[-1]:  # It has answered, and finished.
                    return

    def _crash(self, activity: heartbeat.Activity) -> Finding:
        self.kill(grace=1.0)
        how = describe_exit(self._process.returncode or 0)
        return self._finding("crash", f"The worker {how} while {activity.what}.", activity)

    def _finding(self, kind: str, message: str, activity: heartbeat.Activity) -> Finding:
        location = _location(activity, self._stack)
        return Finding(kind, message, location=location, log=excerpt(self._log.last_words()))


def _location(activity: heartbeat.Activity, stack: str) -> Location | None:
    """Return the line that the user's Python had reached, or else the one that the worker announced."""
    from gpuwatch.workloads.errors import SourceLine, is_users

    latest = stack.rpartition("most recent call first")[2]
    for file, line in _STACK_FRAME.findall(latest):
        if is_users(file) and not file.endswith("__main__.py"):
            return SourceLine(file, int(line)).locate()
    return SourceLine(activity.file, activity.line or None).locate() if activity.file else None


def _scratch_file() -> IO[bytes]:
    """Return a file that vanishes with its last user; in memory where possible, as the disk may be full."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("gpuwatch-heartbeat"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


_Start = Callable[[], "subprocess.Popen[bytes]"]
_Order = tuple[_Start, "Future[subprocess.Popen[bytes]]"]


def _from_lasting_thread(start: _Start) -> "subprocess.Popen[bytes]":
    """Linux kills a worker when the *thread* that started it ends, so one thread starts them all."""
    future: Future[subprocess.Popen[bytes]] = Future()
    _starter(os.getpid()).put((start, future))
    return future.result()


@cache
def _starter(pid: int) -> "queue.SimpleQueue[_Order]":
    """Keyed by process, since a forked child inherits no threads."""
    orders: queue.SimpleQueue[_Order] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            start, future = orders.get()
            try:
                future.set_result(start())
            except Exception as error:
                future.set_exception(error)
            del start, future

    threading.Thread(target=serve, name="gpuwatch-starter", daemon=True).start()
    return orders
