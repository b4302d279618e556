"""What only a card can show: streams, CuPy, launches among calls, and compute-sanitizer."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.calls.support import DOUBLE, ONE, line_of, workload
from tests.project import kinds
from tests.support import environment, require_api

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def card():
    require_api("cuda")


@pytest.fixture
def cupy():
    if not find_spec("cupy"):
        pytest.skip("CuPy is not installed")


ASIDE = """
def f(x):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = WORK
    WAIT
    return y
"""


@pytest.mark.parametrize("work", ["2 * x", "double(x)"])
@pytest.mark.parametrize(
    "wait", ["torch.cuda.current_stream().wait_stream(side)", "side.synchronize()", "pass"]
)
def test_short_work_on_another_stream_must_be_waited_for(project, work, wait):
    workload(
        project, DOUBLE.replace("def f", "def double") + ASIDE.replace("WORK", work).replace("WAIT", wait)
    )

    assert kinds(project.case().findings) == ({"race"} if wait == "pass" else set())


RAW = """
import cupy
kernel = cupy.RawKernel('''extern "C" __global__ void k(const float *x, float *y, int n) {
    int i = blockIdx.x * 64 + threadIdx.x;
    if (CONDITION) y[i] = 2 * x[i];
}''', "k")

def f(x):
    x = cupy.ascontiguousarray(x)
    y = cupy.empty_like(x)
    kernel((-(-x.size // 64),), (64,), (x, y, cupy.int32(x.size)))
    return y
"""


@pytest.mark.parametrize(
    ("condition", "found"), [("i < n", set()), ("i <= n", {"overrun"}), ("i < n - 1", {"unwritten"})]
)
def test_cupy_allocations_are_poisoned_and_guarded(project, cupy, condition, found):
    workload(project, RAW.replace("CONDITION", condition), arrays="cupy")
    session = project.run(probes="warn")

    assert {case.device for case in session.cases} == {"cuda:0"}
    assert kinds(finding for case in session.cases for finding in case.findings) == found
    assert session.ok == (not found)
    assert not any(case.notes for case in session.cases if case.layout)


CUPY_ASIDE = """
import cupy
def f(x):
    main, side, y = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True), cupy.empty_like(x)
    side.wait_event(main.record())
    with side:
        WORK
    WAIT
    return y
"""


@pytest.mark.parametrize("work", ["y = 2 * x", "cupy.multiply(x, 2, out=y)"])
@pytest.mark.parametrize("wait", ["main.wait_event(side.record())", "side.synchronize()", "pass"])
def test_short_work_on_another_of_cupys_streams_must_be_waited_for(project, cupy, work, wait):
    workload(project, CUPY_ASIDE.replace("WORK", work).replace("WAIT", wait), arrays="cupy")

    assert kinds(project.case().findings) == ({"race"} if wait == "pass" else set())


@pytest.mark.parametrize("arrays", ["torch", "cupy"])
def test_calls_and_launches_see_each_others_results(project, cupy, arrays):
    project.kernel(api="cuda")
    project.workload(
        f"""
        x = case.input("x", case.draw(n := case.size))
        a, b, y = case.scratch("a", n), case.scratch("b", n), case.output("y", n)
        case.call(lambda x: x + 1, x, returns=a, arrays={arrays!r})
        case.launch(KERNEL, a, b, n, threads=n)
        case.call(lambda b: -b, b, returns=y, arrays={arrays!r})
        case.expect(y, lambda x: -2 * (x + 1))
        """
    )

    assert project.run().ok
    assert project.run(soak=1).ok
    assert project.run(sanitize=True, quick=True).ok


def test_the_card_can_be_chosen_as_a_cuda_device(project):
    workload(project, DOUBLE)

    assert [(case.device, case.status) for case in project.run(devices=("cuda:0",)).cases] == [
        ("torch:0", "pass")
    ]


def test_the_sanitizer_names_a_read_that_no_result_shows(project):
    workload(project, DOUBLE)
    assert [case.status for case in project.run(sanitize=True).cases] == ["pass", "pass"]

    workload(project, DOUBLE.replace("tl.load(x + i, mask=i < n)", "tl.load(x + i)"))
    ordinary, sanitized = project.run(sanitize=True).cases
    assert ordinary.status == "pass"
    assert [(each.kind, each.location.line) for each in sanitized.findings] == [
        ("out_of_bounds", line_of(project, "tl.load"))
    ]


def test_a_device_side_assertion_costs_one_worker(project):
    workload(project, "def f(x):\n    return x[torch.full_like(x, 999, dtype=torch.int64)]")
    assert kinds(project.case().findings) == {"device"}

    workload(project, DOUBLE)
    assert project.case().status == "pass"


def test_torch_compile_may_replay_a_graph(project):
    workload(project, "f = torch.compile(lambda x: 2 * x, mode='reduce-overhead')", "sizes=[100], edges=[]")

    assert {case.status for case in project.run().cases} == {"pass"}


def test_cudnns_recurrent_layers_are_judged_in_tf32(project):
    body = """
    x, m = case.input("x", case.draw((8, 4, 32))), torch.nn.LSTM(32, 32)
    case.call(lambda x, m: m(x)[0], x, m, returns=(y := case.output("y", x.shape)))
    case.expect(y, gw.torch_reference(lambda x: m(x)[0]))
    """
    project.workload(body, top="import torch")
    case = project.case()

    assert case.status == "pass" and any("recurrent" in note.message for note in case.notes)


def test_a_library_that_adds_up_in_a_half_is_named(project):
    workload(
        project, "def f(x):\n    return x.cumsum(0)", reference="x.cumsum()", shape=1000, dtype="float16"
    )

    assert "cumsum adds up in float16" in project.case().findings[0].message


def test_a_value_from_another_stream_that_is_used_too_soon(project):
    workload(project, ASIDE.replace("WORK", "x.clone()").replace("WAIT", "y = 2 * y"))

    assert "another stream" in project.case().findings[0].message


EARLY = {
    "torch": ASIDE.replace("side.wait_stream(torch.cuda.current_stream())", "x = x + x; BEFORE")
    .replace("WORK", "x.clone()")
    .replace("WAIT", "side.synchronize()"),
    "cupy": CUPY_ASIDE.replace("side.wait_event(main.record())", "x = x + x; BEFORE")
    .replace("WORK", "y = x.copy()")
    .replace("WAIT", "side.synchronize()"),
}


@pytest.mark.parametrize(
    ("arrays", "wait"),
    [
        ("torch", "side.wait_stream(torch.cuda.current_stream())"),
        ("torch", "torch.cuda.synchronize()"),
        ("torch", "pass"),
        ("cupy", "side.wait_event(main.record())"),
        ("cupy", "pass"),
    ],
)
def test_another_stream_must_wait_for_what_it_reads(project, cupy, arrays, wait):
    workload(project, EARLY[arrays].replace("BEFORE", wait), arrays=arrays)
    case = project.case()

    assert case.status == ("fail" if wait == "pass" else "pass")
    assert all("another stream" in finding.message for finding in case.findings)


def test_another_programs_fault_fails_a_run_and_only_warns_under_pytest(project):
    fault = "import torch; torch.ones(1).cuda()[torch.tensor([9]).cuda()].item()"
    body = f"""
    x, y = case.input("x", case.draw(8)), case.output("y", 8)
    case.call(lambda x: 2 * x, x, returns=y)
    case.expect(y, lambda x: 2 * x)
    case.measure("fault", lambda: subprocess.run([sys.executable, "-c", {fault!r}]).returncode)
    """
    project.workload(body, f"{ONE}, probes='off', timeout=60", "test_w", top="import subprocess, sys")
    plugin = ["-p", "no:gpuwatch", "-p", "gpuwatch.pytest_plugin"]
    command = [sys.executable, "-m", "pytest", *plugin]
    tested = subprocess.run(command, env=environment(), capture_output=True, text=True)

    assert tested.returncode == 0 and "The card raised an Xid" in tested.stdout, tested.stdout
    assert "Another program's kernel" in repr(project.run("test_w.py"))
