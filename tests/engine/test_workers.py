"""Worker processes, as the main process sees them."""

import gc
import os
import subprocess
import time
import warnings
from pathlib import Path

import psutil
import pytest

from gpuwatch.engine.engine import Engine
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.workers.environment import worker_environment
from gpuwatch.engine.workers.exit_status import describe_exit
from gpuwatch.engine.workers.log import Log
from gpuwatch.worker.protocol import END_OF_OUTPUT
from tests.project import DOUBLING, STANDARD
from tests.support import GPUWATCH, environment


def test_no_file_outlives_a_worker_whether_it_died_or_was_closed(project):
    project.workload()
    project.workload("import os; os._exit(1)\n" + DOUBLING, name="dies")
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with Engine() as engine:
            options = RunOptions(("w.py", "dies.py"), ("opencl",), quick=True, sessions=None)
            assert [case.status for case in engine.run(engine.plan(options)).cases] == ["pass", "error"]
        del engine
        gc.collect()
    assert [str(each.message) for each in caught if each.category is ResourceWarning] == []


CHILDREN = """
    import os, subprocess, time
    from pathlib import Path

    def start_children():
        options = [{}, {"env": {}}, {"process_group": 0}, {"start_new_session": True}]
        pids = [subprocess.Popen(["/bin/sleep", "600"], **each).pid for each in options]
        daemon = "/bin/sleep 600 >/dev/null & echo $!"
        pids.append(int(subprocess.check_output(daemon, shell=True, start_new_session=True)))
        if not (forked := os.fork()):
            os.setsid()
            time.sleep(600)
        Path("draft").write_text(" ".join(map(str, [*pids, forked])))
        os.rename("draft", "children")
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(
    ("ending", "kill_main"), [("pass", False), ("os.abort()", False), ("time.sleep(600)", True)]
)
def test_children_end_with_their_worker_and_no_other_process_does(project, ending, kill_main):
    project.workload(top=f"{CHILDREN}\n    start_children()\n    {ending}")
    anothers = environment() | {"GPUWATCH_WORKER": "another"}
    with (
        subprocess.Popen(["sleep", "600"], env=anothers) as bystander,
        subprocess.Popen([*GPUWATCH, "list", "w.py"], env=environment(), stdout=subprocess.DEVNULL) as main,
    ):
        try:
            assert eventually(Path("children").exists)
            if kill_main:
                main.kill()
            main.wait()
            children = [int(pid) for pid in Path("children").read_text().split()]
            assert len(children) == 6 and eventually(lambda: not any(map(is_running, children)))
            assert bystander.poll() is None
        finally:
            bystander.kill()
            main.kill()


def test_a_flood_of_output_is_not_kept_and_each_reply_has_its_own():
    reading, writing = os.pipe()
    log = Log(os.fdopen(reading, "rb"))
    with os.fdopen(writing, "wb", buffering=0) as pipe:
        for _ in range(64):
            pipe.write(b"x" * (1 << 20))
        for byte in b"first" + END_OF_OUTPUT + b"second" + END_OF_OUTPUT + b"last":
            pipe.write(bytes([byte]))
    first = log.before_reply()
    assert first.endswith(b"xfirst") and len(first) < 1 << 16
    assert (log.before_reply(), log.last_words()) == (b"second", b"last")


def test_a_failed_case_keeps_what_it_alone_printed(project):
    project.kernel('if (i < n) y[i] = x[i]; if (i == 0) printf("kernel %d\\n", n);')
    project.workload('print("python", case.size)' + DOUBLING, "sizes=[3, 4], edges=[]")
    cases = project.run(devices=("opencl",), seeds=(1,), patterns=("normal",)).cases
    assert [case.findings[0].log.splitlines() for case in cases] == [
        [f"python {n}", f"kernel {n}", f"kernel {n}"] for n in (3, 4)
    ]


def test_a_crash_after_a_flood_keeps_its_line_and_its_last_words(project):
    top = """
        import ctypes

        def reference(x):
            print("x" * (8 << 20))
            print("last words")
            ctypes.string_at(0)
    """
    project.workload(STANDARD + "case.expect(y, reference)", top=top)
    (finding,) = project.case().findings
    assert "SIGSEGV" in finding.message and finding.log.endswith("x\nlast words")
    lines = (project.folder / "w.py").read_text().splitlines()
    assert lines[finding.location.line - 1].strip() == "ctypes.string_at(0)"


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (-9, "was killed by SIGKILL"),
        (3, "exited with status 3"),
        (3221225477, "was killed by STATUS_ACCESS_VIOLATION (0xC0000005)"),
        (0xE06D7363, "exited with status 0xE06D7363"),
    ],
)
def test_an_exit_status_is_named(status, words):
    assert describe_exit(status) == words


@pytest.mark.parametrize(
    ("given", "threads"), [({}, "7"), ({"OPENBLAS_NUM_THREADS": "8"}, "8"), ({"OMP_NUM_THREADS": "8"}, None)]
)
def test_a_worker_leaves_a_core_out_of_its_blas_threads_unless_told_otherwise(monkeypatch, given, threads):
    monkeypatch.setattr("gpuwatch.engine.workers.environment.usable_cores", lambda: 8)
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert worker_environment().get("OPENBLAS_NUM_THREADS") == threads
