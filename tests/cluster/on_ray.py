"""Tests on a real three-node Ray cluster. `test_ray.py` runs them, in a namespace with only loopback."""

import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpuwatch as gw
from gpuwatch.engine import events
from gpuwatch.engine.cluster import nodes
from gpuwatch.engine.cluster.engine import ClusterEngine
from gpuwatch.engine.options import RunOptions
from gpuwatch.errors import InputError, NoDeviceError
from gpuwatch.report.text import summary_lines
from gpuwatch.session.codec import encode
from gpuwatch.tui.state import reruns
from tests.cluster.loopback import ray_cluster, require_loopback
from tests.project import DOUBLING, ELEMENTWISE, Project
from tests.support import GPUWATCH, environment, gpuwatch, slow
from tests.tui.script import using

require_loopback()

SMALL = 'sizes=[100], edges=[], patterns=["normal"], seeds=range(12)'
# Each node notes a child of its worker, and where its sources are. Later cases wait while `gate` exists.
GATED = """
if case.device.driver:
    note = Path(SHARED, os.environ["GPUWATCH_HOST"] + ".note")
    if case.seed == 1 and not note.exists():
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        note.write_text(f"{child.pid} {os.getpid()} {os.getcwd()}")
    while case.seed >= 4 and Path(SHARED, "gate").exists():
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster(3) as started:
        yield started


@pytest.fixture(scope="module")
def head(cluster):
    with ClusterEngine(cluster.address) as engine:
        yield engine


@pytest.fixture
def remote(project, head):
    return replace(project, engine=head)


@pytest.fixture
def gated(remote, tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    top = f"import os, subprocess, time\nfrom pathlib import Path\nSHARED = {str(shared)!r}"
    remote.workload(GATED + DOUBLING, SMALL + ", timeout=15", top=top)
    (shared / "gate").touch()
    return shared


def verdicts(cases):
    return {
        case.id: encode([case.status, case.findings, case.tensors, case.repeat, case.shrunk])
        for case in cases
    }


def left_by(note, folder=True):
    """Return the processes and the folder that a gated run had on a node, if any outlive it for long."""
    *pids, sources = note.read_text().split()
    for _ in range(200):
        left = [sources] if folder and Path(sources).exists() else []
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                left += [pid] if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE else []
        if not left:
            break
        time.sleep(0.1)
    return left


def test_a_broken_workload_gets_the_same_verdicts_on_each_node_as_here(project, head, monkeypatch):
    kernel = '#include "twice.h"\n' + ELEMENTWISE["opencl"][1]
    project.write("app/kernels/k.cl", kernel.replace("BODY", "if (i < n / 4 * 4) y[i] = TWICE(x[i]);"))
    project.write("common/twice.h", "#define TWICE(x) (2.0f * (x))")
    project.write("app/kernels/bad.cl", "kernel void k(global float *y) { y[0] = undeclared; }")
    project.write("app/.gitignore", "kernels/\nbuild/")
    project.write("app/build/helper.py", "def double(x): return 2 * x")
    project.write("app/secret.txt", "no workload reads this")
    project.write("app/kernels/unused.cl", "nor this")
    np.save(project.folder / "offset.npy", np.float32(3))
    project.write(
        "app/w.py",
        f"""
        import sys
        from pathlib import Path
        import numpy as np
        import gpuwatch as gw

        HERE = Path(__file__).parent
        sys.path.append(str(HERE / "build"))

        def reference(x):
            import helper
            return helper.double(x)

        @gw.workload(sizes=[100], edges=[3, 33], patterns=["normal"], seeds=[1])
        def tail(case):
            n = case.size
            x, y = case.input("x", case.draw(n) + np.load("../offset.npy")), case.output("y", n)
            case.launch(gw.Kernel("kernels/k.cl", include="../common"), x, y, n, threads=n)
            case.expect(y, reference)
            case.info["files"] = sorted(str(path) for path in Path("..").rglob("*") if path.is_file())

        @gw.workload(sizes=[1], edges=[], patterns=["normal"], seeds=[1])
        def absolute(case):
            y = case.output("y", 1)
            case.launch({str(project.folder / "app/kernels/bad.cl")!r}, y, threads=1)
            case.expect(y, [1])
        """,
    )
    monkeypatch.chdir("app")
    target = str(project.folder / "app" / "w.py")
    here = project.run(target, shrink=30)
    there = Project(project.folder, head).run(target, shrink=30, save_failures="../../saved")

    assert Counter(case.status for case in here.cases) == {"pass": 1, "fail": 2, "error": 1}
    assert (there.status, there.sources, there.planned) == ("fail", here.sources, 12)
    hosts = [node.host for node in there.nodes]
    assert hosts == [here.cases[0].host + ending for ending in ("", "#2", "#3")]
    assert hosts == [device.host for device in there.devices]
    for host in hosts:
        own = [case for case in there.cases if case.host == host]
        assert verdicts(own) == verdicts(here.cases)
        assert own[0].info["files"] == [
            *("../app/build/helper.py", "../app/kernels/bad.cl", "../app/kernels/k.cl", "../app/w.py"),
            *("../common/twice.h", "../offset.npy"),
        ]
        failed = next(case for case in own if case.status == "fail")
        assert failed.saved.startswith(f"../../saved/{host}/") and "actual.y" in np.load(failed.saved)


def test_a_kernel_that_only_a_real_device_asks_for_is_sent_too(remote):
    remote.write("real.cl", (remote.folder / "k.cl").read_text())
    remote.workload(DOUBLING.replace("KERNEL", '"real.cl" if case.device.driver else "k.cl"'))
    session = remote.run(quick=True)
    assert session.ok and len(session.cases) == 3 and "real.cl" in session.sources


def test_a_large_file_is_sent_to_a_workload_that_would_do_without_it(remote):
    with Path("large.bin").open("wb") as file:
        file.truncate(65 << 20)
    optional = 'if not os.path.exists("large.bin"):\n    case.skip("no data")\nopen("large.bin").close()'
    remote.workload(optional + DOUBLING, top="import os")
    assert [case.status for case in remote.run(quick=True, devices=("opencl",)).cases] == ["pass"] * 3


def test_nodes_that_find_fewer_cases_than_the_head_are_refused(remote):
    remote.write("2.marker", "It is listed, and never opened.")
    remote.workload(
        options='sizes=[100], seeds=[1, *map(len, glob("*.marker"))]', top="from glob import glob"
    )
    with pytest.raises(InputError, match=r"w.py::w has \d+ cases here, but \d+ on node"):
        remote.plan()
    assert remote.plan(seeds=(1,)).jobs


def test_spread_runs_each_case_once(remote):
    remote.workload(options=SMALL)
    session = remote.run(spread=True)
    assert session.ok and sorted(case.seed for case in session.cases) == list(range(12))
    assert list(Counter(case.host for case in session.cases).values()) == [4, 4, 4]


@pytest.mark.slow
def test_a_soak_keeps_one_result_a_card(remote):
    remote.workload(options=SMALL)
    session = remote.run(soak=0.3)
    assert session.ok and len(session.cases) == 3 and all(case.soak.iterations for case in session.cases)
    assert {reading.host for reading in session.telemetry} == {node.host for node in session.nodes}


def test_an_error_that_every_node_has_is_the_users(remote):
    remote.workload()
    with pytest.raises(NoDeviceError, match="no device matches 'opencl:7'"):
        remote.plan(devices=("opencl:7",))


def test_an_interrupt_stops_every_node_and_the_run_can_be_finished(remote, gated, head):
    heard = []

    def interrupt(event):
        heard.append(event)
        if [each for each in heard if isinstance(each, events.CaseFinished)][11:12] == [event]:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        remote.run(listener=interrupt)
    session = heard[-1].session
    assert (session.status, len(session.cases)) == ("incomplete", 12)
    assert [left_by(note, folder=False) for note in gated.glob("*.note")] == [[], [], []]
    (gated / "gate").unlink()
    plan = head.resume(session, RunOptions(sessions=None, spread=True), keep=True)
    assert len(plan.jobs) == 8 and head.run(plan).ok


def test_a_killed_node_is_named_and_rerun_completes_the_session(remote, gated, cluster, head):
    victim = next(iter(cluster.worker_nodes))
    plan = remote.plan(sessions="sessions")
    (host,) = (node.host for node in plan.nodes if node.id == victim.node_id)
    finished = Counter()

    def kill_it(event):
        if isinstance(event, events.CaseFinished) and not event.result.not_run:
            finished[event.result.host] += 1
            if event.result.host == host and finished[host] == 4:
                cluster.remove_node(victim, allow_graceful=False)
                assert left_by(gated / f"{host}.note") == []
                (gated / "gate").unlink()

    head.run(plan, kill_it)
    (report,) = Path("sessions").iterdir()
    session = gw.load(report)
    assert session.status == "incomplete" and sorted(finished.values()) == [4, 12, 12]
    assert Counter(case.state for case in session.cases if case.host == host) == {"pass": 4, "not_run": 8}
    assert f"Node {host} was lost" in "\n".join(map(str, summary_lines(session)))

    def resumed(**options):
        plan = head.resume(session, RunOptions(sessions=None, **options), keep=True)
        return len(plan.jobs), head.run(plan)

    ran, without = resumed()  # The other nodes' cards say nothing of its own.
    assert (ran, without.status, without.counts()["pass"]) == (0, "incomplete", 28)
    assert [(node.host, node.problem) for node in without.nodes if node.problem] == [
        (host, "is not in the cluster")
    ]
    ran, spread = resumed(spread=True)
    assert (ran, spread.status) == (0, "pass")

    cluster.add_node()
    ran, whole = resumed()
    assert (ran, whole.status, len(whole.cases)) == (8, "pass", 36)
    assert all(case in whole.cases for case in session.cases if not case.not_run)


def test_a_node_with_another_gpuwatch_is_refused(remote, head, monkeypatch):
    remote.workload()
    monkeypatch.setattr(nodes, "release", lambda: "0.0.9 (0123abcd)")
    head._nodes.dismiss(host := next(iter(head._nodes.ids)))
    with pytest.raises(
        InputError, match=rf"needs gpuwatch 0.0.9 .* but {host} has gpuwatch {gw.__version__}"
    ):
        remote.plan()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), slow(signal.SIGINT, 130)])
def test_a_head_that_is_ended_leaves_nothing_on_the_nodes(gated, cluster, number, status):
    command = [*GPUWATCH, "run", "w.py", "--ray", cluster.address, "--probes", "off"]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE))
        stack.callback(process.kill)
        passed = (line for line in process.stdout if line.startswith(b"pass"))
        assert len([next(passed) for _ in range(12)]) == 12
        process.send_signal(number)
        assert process.wait(60) == status
    assert [left_by(note) for note in gated.glob("*.note")] == [[], [], []]
    (report,) = Path("sessions").glob("*.json")
    assert (gw.load(report).status, len(gw.load(report).cases)) == ("incomplete", 12)
    if number == signal.SIGINT:
        (gated / "gate").unlink()
        done = gpuwatch("rerun", report, "--ray", cluster.address, "--quiet")
        assert done.returncode == 0 and "Keeping 12 finished, and running the other 24" in done.stderr


@pytest.mark.slow
async def test_the_terminal_ui_runs_shrinks_and_repeats_on_the_cluster(project, cluster):
    project.kernel("if (i < n && i < 50) { y[i] = 2.0f * x[i]; }")
    project.workload(options='sizes=[10, 100], edges=[], patterns=["normal"], seeds=[1], probes="off"')
    async with using(real=True, ray=cluster.address, targets=("w.py",), shrink=0) as user:
        await user.sees("6 cases", seconds=120)
        await user.press("r")
        await user.sees("3 failed", "3 passed", seconds=120)
        await user.until(lambda: not user.controller.busy)
        failed = next(case for case in user.controller.board.cases if case.failed and "#3" in case.host)
        reruns.shrink(user.controller, failed)
        await user.sees("still fails at size 100", seconds=120)
        project.kernel()
        await user.press("f")
        await user.sees("6 passed", seconds=120)


@pytest.mark.parametrize(
    ("address", "token", "message"),
    [
        ("127.0.0.1:1", "", "no Ray cluster answers at 127.0.0.1:1: Connection refused"),
        ("", "another", "wants its token"),
    ],
)
def test_a_wrong_address_or_token_is_a_clear_error(cluster, workdir, address, token, message):
    ran = gpuwatch("run", "reduce", "--ray", address or cluster.address, RAY_AUTH_TOKEN=token)
    assert ran.returncode == 2 and message in ran.stderr and "Traceback" not in ran.stderr
