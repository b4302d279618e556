"""`case.call` gets all that a kernel file gets."""

import shlex
import threading

import pytest

from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning.selection import Inventory, select_devices
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.report.names import probe_name
from tests.calls.support import DOUBLE, ONE, line_of, workload
from tests.project import kinds
from tests.support import ROOT, gpuwatch

ONLY_LAYOUTS = f"{ONE}, skip_probes=['tiny', 'huge', 'deep', 'masked', 'special']"


def test_the_example_passes_forward_and_backward_on_a_device_of_torchs(project):
    session = project.run(str(ROOT / "examples/triton"), sizes=(33,), seeds=(1,), patterns=("normal",))

    assert [case.status for case in session.cases] == ["pass"] * 4
    (device,) = session.devices
    assert device.id == "torch:0"
    assert ("(CPU)" in device.label) == ("interpreted" in device.driver)


def test_ignored_strides_are_a_warning_whose_command_fails(project):
    workload(project, DOUBLE, ONLY_LAYOUTS, shape="(3, case.size)")
    session = project.run(probes="warn")

    assert session.ok
    fragile = {case.layout: case for case in session.cases if "fragile" in kinds(case.notes)}
    assert set(fragile) == {"padded", "stepped", "transposed"}
    assert shlex.split(fragile["stepped"].repeat)[-2:] == ["--layout", "stepped"]
    assert probe_name(fragile["padded"]) == "padded arrays"
    assert project.case(layouts=("stepped",)).status == "fail"


def test_a_function_may_refuse_strides(project):
    workload(project, "def f(x):\n    assert x.is_contiguous()\n    return 2 * x", ONLY_LAYOUTS)
    session = project.run(probes="warn")

    assert session.ok
    assert kinds(note for case in session.cases for note in case.notes) == {"not_checked"}


def test_a_failure_is_shrunk_repeated_and_mended_by_a_save(project):
    workload(project, DOUBLE.replace("triton.cdiv(x.numel(), 64)", "1"), "sizes=[100], max_size=100")
    plan = project.plan(quick=True, shrink=0)
    session = project.engine.run(plan)
    (failed,) = session.cases
    assert kinds(failed.findings) == {"unwritten"}
    assert failed.repeat.endswith("--layout contiguous")  # Or the layout probes would run too.
    assert project.engine.shrink(session, failed, 1.5).shrunk.size == 65

    again = project.engine.run(project.engine.replan(session, [failed], RunOptions(sessions=None)))
    assert [(case.device, case.status) for case in again.cases] == [("torch:0", "fail")]

    # The kernel's own text changes, which Triton reads from the file.
    workload(
        project,
        DOUBLE.replace("triton.cdiv(x.numel(), 64)", "1").replace("64", "128"),
        "sizes=[100], max_size=100",
    )
    (timer := threading.Timer(60, (expired := threading.Event()).set)).start()
    affected = project.engine.await_change(plan, session, expired)
    timer.cancel()
    assert project.engine.run(affected).ok


@pytest.mark.parametrize(
    ("fault", "status", "kind"),
    [("pass", "pass", None), ("y[7] += 1", "fail", "mismatch"), ("raise OSError", "error", "workload")],
)
def test_a_soak_meets_what_happens_in_one_call_of_many(project, fault, status, kind):
    workload(
        project,
        f"""
        calls = []
        def f(x):
            calls.append(y := 2 * x)
            if len(calls) == 4:
                {fault}
            return y
        """,
    )
    case = project.run(soak=0.5).cases[0]

    assert (case.status, kinds(case.findings)) == (status, {kind} - {None})
    assert case.soak.failed == (status == "fail")


@pytest.mark.parametrize(
    ("edit", "found"),
    [
        (("return y", "return y.half()"), "interface"),
        (("def f", "@torch.inference_mode()\ndef f"), "overrun"),
    ],
    ids=["before an error", "in inference mode"],
)
def test_an_overrun_is_not_charged_to_the_next_call(project, edit, found):
    stray = DOUBLE.replace("), mask=i < n)", "))")
    workload(project, stray.replace(*edit))
    assert kinds(project.case().findings) == {found}

    workload(project, DOUBLE)
    assert project.case().status == "pass"


@pytest.mark.parametrize("where", ["function", "reference"])
@pytest.mark.parametrize(("outcome", "status"), [("skip", "skip"), ("fail", "error")])
def test_pytests_outcomes_do_not_end_the_worker(project, where, outcome, status):
    code = {"function": "2 * x", "reference": "2 * x", where: f"__import__('pytest').{outcome}('no luck')"}
    workload(project, f"f = lambda x: {code['function']}", reference=code["reference"])
    case = project.case()

    assert case.status == status
    assert "no luck" in (case.reason or case.findings[0].message)


def test_a_result_that_had_no_guards_says_so(project):
    workload(
        project,
        """
from concurrent.futures import ThreadPoolExecutor
def f(x):
    with ThreadPoolExecutor() as pool:
        return pool.submit(torch.mul, x, 2).result()
""",
    )
    case = project.case()

    assert case.status == "pass"
    assert "'y' had no poison and no guards" in case.notes[0].message


def test_time_in_a_compiler_is_no_timeout_and_no_kernel_time(project):
    workload(
        project,
        """
        import functools, time
        # Building a real extension takes a minute.
        compiler = {"__name__": "torch.utils.cpp_extension", "time": time}
        build = functools.cache(eval("lambda: time.sleep(2.5)", compiler))
        def f(x):
            build()
            return 2 * x
        """,
        f"{ONE}, timeout=0.2",
    )
    case = project.case()

    assert case.status == "pass", case.findings
    assert case.timings.kernel < 1.2


@pytest.mark.hazard
@pytest.mark.slow
def test_a_hang_is_a_timeout_at_its_line(project):
    workload(project, "def f(x):\n    while True: pass", f"{ONE}, timeout=0.1")
    (finding,) = project.case().findings

    assert (finding.kind, finding.location.line) == ("timeout", line_of(project, "while"))


def test_what_one_workload_sets_in_torch_does_not_reach_the_next(project):
    workload(
        project, "torch.set_grad_enabled(False)\ntorch.set_default_dtype(torch.float64)\nf = lambda x: 2 * x"
    )
    assert project.case().status == "pass"

    workload(project, "f = lambda x: torch.ones(len(x), device=x.device) * x * 2 * torch.is_grad_enabled()")
    assert project.case().status == "pass"


OPERATORS = {
    "in a library": """
library = torch.library.Library("edited", "DEF")
library.define("f(Tensor x) -> Tensor")
library.impl("f", lambda x: FACTOR * x, "CompositeExplicitAutograd")
""",
    "defined": """
torch.library.define("edited::f", "(Tensor x) -> Tensor")
torch.library.impl("edited::f", "default", lambda x: FACTOR * x)
""",
    "only if it is new": """
if not hasattr(torch.ops.edited, "f"):
    torch.library.custom_op("edited::f", lambda x: FACTOR * x, mutates_args=(), schema="(Tensor x) -> Tensor")
""",
}


@pytest.mark.parametrize("how", OPERATORS)
def test_an_edit_to_an_operator_takes_effect(project, how):
    library = OPERATORS[how] + "f = torch.ops.edited.f"
    for factor, status in (("3", "fail"), ("2", "pass")):
        workload(project, library.replace("FACTOR", factor))
        assert project.case().status == status


MISUSES = {
    "case.call('f', x, returns=y)": "takes a function first, not str",
    "case.call(abs, x, returns=y, arrays='cupi')": "Did you mean 'cupy'?",
    "case.call(abs, y, returns=x)": "names 'x', an input",
    "case.call(abs, x, returns=(y, y))": "names 'y' twice",
    "case.call(abs, x, returns='y')": "expected a buffer of this case",
    "case.call(abs, case.snapshot('s', x), returns=y)": "not a whole buffer on the device",
    "case.call(abs, case.scratch('s', 4, [('a', 'f4')]), returns=y)": "holds structs",
    "case.call(abs, x, returns=y); case.launch('k.cl', x, threads=1)": "mixes only with CUDA kernels",
    "case.call(lambda x: None, x, returns=y)": "returned for 'y' None",
    "case.call(lambda x: x.cpu().numpy(), x, returns=y)": "ndarray, not a torch.Tensor",
    "case.call(lambda x: x.to_sparse(), x, returns=y)": "a sparse or nested tensor",
    "case.call(abs, x, returns=(y, None))": "returned one Tensor, but `returns` has 2",
}


def test_misuse_is_named_at_its_line(project):
    body = 'x, y = case.input("x", case.draw(9)), case.output("y", 9)\n{}\ncase.expect(y, lambda x: abs(x))'
    files = [project.workload(body.format(line), name=f"w{n}").name for n, line in enumerate(MISUSES)]
    cases = {case.source: case for case in project.run(*files, quick=True, devices=("torch",)).cases}

    for file, (line, words) in zip(files, MISUSES.items(), strict=True):
        (finding,) = cases[file].findings
        assert words in finding.message
        assert finding.location.text.strip() == line


def test_a_case_that_no_selected_device_can_call_is_not_a_pass(project):
    workload(project, DOUBLE)
    session = project.run(devices=("opencl",))

    assert not session.ok
    assert "needs a device on torch" in session.cases[0].reason


def test_a_card_chosen_for_cuda_takes_calls_too():
    cards = [
        DeviceInfo(f"{api}:{n}", api, "H", "discrete", "", uuid=str(n))
        for api in ("cuda", "torch")
        for n in (0, 1)
    ]

    assert [each.id for each in select_devices(Inventory(cards, []), ["cuda:1"], False)] == [
        "cuda:1",
        "torch:1",
    ]


def test_nothing_imports_torch_unless_a_workload_calls(project):
    for name in ("torch", "triton"):
        project.write(f"site-packages/{name}/__init__.py", f"open({str(project.folder / 'imported')!r}, 'w')")
    project.kernel()
    project.workload()
    path = f"{project.folder / 'site-packages'}:{ROOT}"

    assert gpuwatch("run", "w.py", "--quick", "--device", "all", PYTHONPATH=path).returncode == 0
    assert "--torch lists its devices" in gpuwatch("devices", PYTHONPATH=path).stdout
    assert not (project.folder / "imported").exists()
