"""Real workers on a real driver, and the real command on a pseudo-terminal."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from gpuwatch.session.store import load
from tests.support import GPUWATCH, discovered, environment, gpuwatch, require_api, require_program
from tests.tui.script import result, session_of, sweep, using

WORKLOAD = """
import time
import gpuwatch as gw

@gw.workload(sizes=[100], seeds=[1, 2], patterns=["normal"], edges=[], timeout=600)
def double(case):
    time.sleep({pause} * (case.seed - 1))
    x = case.input("x", case.draw(case.size))
    y = case.output("y", case.size)
    case.launch("double.cl", x, y, case.size, threads=case.size)
    case.expect(y, lambda x: 2 * x)
"""
DIES_ONCE_THEN_WRONG = """
import os
import numpy as np
import gpuwatch as gw

@gw.workload(sizes=[100], seeds=[1, 7], patterns=["normal"], edges=[])
def double(case):
    x = case.input("x", np.full(case.size, case.seed, np.float32))
    y = case.output("y", case.size)
    case.launch("double.cl", x, y, case.size, threads=case.size)
    case.expect(y, lambda x: (os.remove("die"), os._exit(1)) if os.path.exists("die") else 2 * x)
"""
KERNEL = """
kernel void twice(global const float* x, global volatile float* y, int n) {
    int i = get_global_id(0);
    if (i < n) { %s }
}
"""
RIGHT = "y[i] = 2 * x[i];"


def project(body, pause=0):
    require_api("opencl")
    Path("mine.py").write_text(WORKLOAD.format(pause=pause))
    Path("double.cl").write_text(KERNEL % body)


async def test_finding_understanding_and_fixing_a_fault():
    project("y[i] = i == 70 ? 1 : 2 * x[i];")
    async with using(real=True, targets=("mine.py",), size=(130, 40)) as user:
        await user.press("enter")
        await user.sees("▸ FAIL", "r run", "2 failed", "2 cases in", seconds=120)
        assert "never reached" not in user.screen  # Its probes were dropped, as it fails.
        await user.press("enter", "enter")
        await user.sees(
            "Kernel: double.cl", "mismatch", "[70]", "Where y is wrong", "gpuwatch run mine.py::double"
        )
        await user.press("escape", "w")
        Path("double.cl").write_text(KERNEL % RIGHT)
        await user.sees("2 newly passing", "fixed", "PASS", seconds=120)
    assert [load(path).status for path in sorted(Path("sessions").glob("*.json"))] == ["fail", "pass"]


async def test_a_fragile_workload_is_a_warning_in_its_row_until_it_is_mended():
    project("y[i] = isnan(x[i]) ? 0 : 2 * x[i];")
    async with using(real=True, targets=("mine.py",), size=(130, 40)) as user:
        await user.press("enter")
        await user.sees("PASS", "▸ fragile", "fails with special inputs", "some are fragile", seconds=120)
        Path("double.cl").write_text(KERNEL % RIGHT)
        await user.press("r")
        await user.sees("fixed", "▸ pass", "7/7", "1 no longer fragile", seconds=120)


async def test_sanitizing_the_selected_workload_and_keeping_its_finding_on_the_board():
    require_program("oclgrind", "oclgrind")
    project("y[i] = 2 * x[i]; if (i == n - 1) { float unused = x[n]; }")
    async with using(real=True, targets=("mine.py",), probes="off", size=(130, 40)) as user:
        await user.press("enter")
        await user.sees(" PASS ", "2 passed", seconds=120)
        await user.press("z")
        await user.sees("▸ FAIL", "r run", "1 failed", "2 passed", seconds=120)
        await user.sees("out_of_bounds, line 4 of double.cl")
        await user.press("enter", "enter")
        await user.sees("out_of_bounds", "`x[100]`", "4 | if (i < n)")
        await user.press("escape", "r")
        await user.until(
            lambda: len(list(Path("sessions").glob("*.json"))) == 3 and not user.app.controller.busy
        )
        await user.sees("1 failed", "2 passed")


async def test_a_passing_partial_rerun_leaves_the_asked_for_report_failing():
    project("y[i] = i == 70 ? 1 : 2 * x[i];")
    async with using(real=True, targets=("mine.py",), json="r.json", size=(130, 40)) as user:
        await user.press("enter")
        await user.sees("▸ FAIL", "r run", "2 failed", seconds=120)
        Path("double.cl").write_text(KERNEL % RIGHT)
        await user.press("enter", ".")
        await user.sees("1 newly passing", seconds=120)
    assert (load("r.json").status, load("r.json").counts()["fail"]) == ("fail", 1)


@pytest.mark.hazard
async def test_a_hung_kernel_leaves_the_screen_alive():
    project("while (n) y[i] += 1;")
    cpu = next((device for device in discovered("opencl") if device.kind == "cpu"), None)
    if cpu is None:
        pytest.skip("no OpenCL CPU driver (Debian: pocl-opencl-icd)")
    async with using(real=True, targets=("mine.py",), devices=(cpu.id,)) as user:
        await user.press("r")
        await user.until(lambda: (run := user.controller.board.run) and run.elapsed > 2, 120)
        await user.press("question_mark")
        await user.sees("the kernel is wrong")
        await user.press("escape", "x")
        await user.sees("INCOMPLETE")


class Terminal:
    def __init__(self, *arguments):
        self.master, slave = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        env = environment(COLUMNS="100", LINES="30", TERM="xterm-256color")
        self.process = subprocess.Popen([*GPUWATCH, *arguments], env=env, start_new_session=True, **streams)
        os.close(slave)
        self.output = b""

    def until(self, text):
        deadline = time.monotonic() + 120
        while text.encode() not in self.output:
            assert time.monotonic() < deadline, self.output[-2000:]
            if select.select([self.master], [], [], 1)[0]:
                self.output += os.read(self.master, 1 << 16)

    def close(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None


@pytest.fixture
def terminal():
    opened = []
    yield lambda *arguments: opened.append(Terminal(*arguments)) or opened[-1]
    for each in opened:
        each.close()
        each.process.kill()
        each.process.wait()


@pytest.mark.parametrize("ending", ["closed", "SIGTERM"])
@pytest.mark.slow
def test_ending_in_mid_run_saves_what_finished_and_leaves_no_worker(terminal, ending):
    project(RIGHT, pause=600)
    screen = terminal("mine.py")
    screen.until("Workloads")
    os.write(screen.master, b"r")
    screen.until("1 passed")
    workers = psutil.Process(screen.process.pid).children(recursive=True)
    if ending == "closed":
        screen.close()
    else:
        screen.process.send_signal(signal.SIGTERM)
        screen.until("Saved sessions/")
        assert b"\x1b[?1049l\x1b[?25h" in screen.output, "the terminal was not restored"
    assert screen.process.wait(60) == 130
    (report,) = Path("sessions").iterdir()
    assert (load(report).status, load(report).counts()) == ("incomplete", {"pass": 1})
    assert workers and not psutil.wait_procs(workers, timeout=20)[1]


def test_show_opens_the_screens_without_a_worker(terminal):
    session_of(sweep()).save("saved.json")
    screen = terminal("show", "saved.json")
    screen.until("11 passed")
    assert not psutil.Process(screen.process.pid).children()
    os.write(screen.master, b"q")
    screen.until("\x1b[?1049l")
    assert screen.process.wait(60) == 0


def test_the_editor_has_the_keyboard_to_itself_and_gives_it_back(terminal, monkeypatch):
    Path("k.cl").touch()
    session_of([result(status="fail", kernels=("k.cl",))]).save("saved.json")
    monkeypatch.setenv("VISUAL", """sh -c 'echo editing; read -r line; echo "$line" > "$0"'""")
    screen = terminal("show", "saved.json")
    screen.until("1 failed")
    for keys, shows in (("E", "editing"), ("mended\n", "has changed"), ("?", "Help")):
        os.write(screen.master, keys.encode())
        screen.until(shows)
    screen.output = b""
    os.write(screen.master, b"\x1b")  # Alone, as most terminals send Escape.
    screen.until("1 failed")
    os.write(screen.master, b"q")
    screen.until("\x1b[?1049l")
    assert (screen.process.wait(60), Path("k.cl").read_text()) == (0, "mended\n")


def test_show_in_a_pipe_is_plain_text():
    session_of(sweep()).save("saved.json")
    shown, missing = gpuwatch("show", "saved.json"), gpuwatch("show", "gone.json")
    assert shown.returncode == 0 and "out[i]" in shown.stdout and "\x1b" not in shown.stdout
    assert missing.returncode == 2 and "gone.json" in missing.stderr


def test_without_a_terminal_it_points_to_run():
    refused = gpuwatch()
    assert refused.returncode == 2 and "gpuwatch run" in refused.stderr


def test_the_first_frame_needs_no_heavy_import():
    code = "import sys, gpuwatch.cli.tui, gpuwatch.tui.launch; print(*sys.modules)"
    loaded = subprocess.check_output([GPUWATCH[0], "-c", code], env=environment(), text=True).split()
    assert "textual" in loaded and not {"numpy", "gpuwatch.engine.engine"} & set(loaded)


async def test_f_runs_the_cases_that_a_lost_worker_left_unrun():
    project("y[i] = (x[n - 1] == 7 ? 3 : 2) * x[i];")
    Path("mine.py").write_text(DIES_ONCE_THEN_WRONG)
    Path("die").touch()
    async with using(real=True, targets=("mine.py",), json="r.json", size=(130, 40)) as user:
        await user.press("enter")
        await user.sees(" FAIL ", "1 erred", "· 1 not run", "▸ ERROR", seconds=120)
        await user.press("f")
        await user.sees("1 failed", "1 passed", seconds=120)
        assert "not run" not in user.screen.splitlines()[0]
    assert [case.state for case in load("r.json").cases] == ["pass", "fail"]


async def test_f_runs_what_a_stopped_run_never_reached():
    project(RIGHT, pause="600 * __import__('os').path.exists('slow')")
    Path("slow").touch()
    async with using(real=True, targets=("mine.py",), json="r.json", size=(130, 40)) as user:
        await user.press("enter")
        await user.sees("1 passed", seconds=120)
        user.controller.stop()
        await user.sees("INCOMPLETE", seconds=120)
        Path("slow").unlink()
        await user.press("f")
        await user.sees(" PASS ", "7 passed", seconds=120)
    assert (
        load("r.json").ok and [bool(case.probe) for case in load("r.json").cases] == [False] * 2 + [True] * 5
    )
