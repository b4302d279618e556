"""A mistake in a workload file names the user's file and line, and other workloads still run."""

import pytest

from gpuwatch.errors import InputError
from tests.project import DOUBLING, HEADER, STANDARD, kinds

LAUNCH = 'x, y = case.input("x", case.draw(4)), case.output("y", 4)\n'

# The line that must be named carries the comment `# here`.
MISTAKES = {
    "exception": ("1 / 0  # here", "ZeroDivisionError"),
    "exit": ("raise SystemExit(0)  # here", "SystemExit"),
    "stdin": ("input()  # here", "EOFError"),
    "in_reference": (STANDARD + "case.expect(y, lambda x: x.nothing)  # here", "raised AttributeError"),
    "wrong_shape": (STANDARD + "case.expect(y, lambda x: x[1:])  # here", r"shape (99,), but the buffer has"),
    "scalar_reference": (STANDARD + "case.expect(y, lambda x: x.sum())  # here", "shape (1,)"),
    "no_return": (STANDARD + "case.expect(y, lambda x: None)  # here", "`return` missing"),
    "unknown_name": (STANDARD + "case.expect(y, lambda xs: xs)  # here", "Did you mean 'x'"),
    "output_in_reference": (STANDARD + "case.expect(y, lambda y: y)  # here", "no initial contents"),
    "own_reference": (STANDARD + "case.expect(y, y)  # here", "could never fail"),
    "handle_as_array": (STANDARD + "case.expect(y, np.sqrt(x))  # here", "not an array"),
    "input_as_target": (STANDARD + "case.expect(x, lambda x: x)  # here", "is an input"),
    "unjudged_output": (DOUBLING + 'case.output("z", 3)  # here', "nothing is expected of the output 'z'"),
    "empty_buffer": ('case.input("x", np.zeros(0, np.float32))  # here', "is empty"),
    "twice_named": (LAUNCH + 'case.output("x", 1)  # here', "already a buffer named 'x'"),
    "objects": ('case.input("x", ["a"])  # here', "floats, integers or structs"),
    "no_grid": (LAUNCH + "case.launch(KERNEL, x, y, 4)  # here", "either `threads` or `groups`"),
    "no_threads": (LAUNCH + "case.launch(KERNEL, x, y, 4, threads=0)  # here", "positive"),
    "ending": (LAUNCH + 'case.launch("k.txt", x, y, threads=4)  # here', "must end in"),
    "write_outside": (LAUNCH + "case.write(x, [1, 2], at=3)  # here", "cannot write"),
    "empty_check": (STANDARD + "case.check('c', lambda y: y[:0] > 0)  # here", "returned no values"),
    "float_check": (STANDARD + "case.check('c', lambda x, y: y - x)  # here", "must return booleans"),
    "none_check": (STANDARD + "case.check('c', lambda y: None)  # here", "returned None"),
    "nan_tolerance": (STANDARD + "case.expect(y, lambda x: x, atol=np.nan)  # here", "must be finite"),
    "index_mask": (STANDARD + "case.expect(y, lambda x: x, where=[1, 2])  # here", "boolean mask"),
    "random_reference": (
        STANDARD + "case.expect(y, lambda x: x * case.rng.random(n))  # here",
        "different answers for the same inputs",
    ),
    "stateful_reference": (
        STANDARD + "total = np.zeros(n)\ncase.expect(y, lambda x: np.add(total, x, out=total))  # here",
        "different answers for the same inputs",
    ),
    "host_wrote_it": (
        STANDARD + "case.write(y, np.ones(n))\ncase.expect(y, 1)  # here",
        "the host overwrites",
    ),
    "own_snapshot": (STANDARD + "case.expect(y, case.snapshot('s', y))  # here", "nothing runs between"),
    "no_circuit": ("case.circuit  # here", "circuit=True"),
}


@pytest.mark.parametrize(("body", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_names_its_line(project, body, cause):
    lines = project.workload(body).read_text().splitlines()
    project.workload(name="good")
    session = project.run("w.py", "good.py", quick=True, devices=("opencl",))
    assert [case.status for case in session.cases] == ["error", "pass"]
    (finding,) = session.cases[0].findings
    assert finding.kind == "workload" and cause in finding.message and "Traceback" not in finding.message
    assert finding.location.file == "w.py" and lines[finding.location.line - 1].endswith("# here")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (LAUNCH + "case.expect(y, 0)", "launches no kernel"),
        ('x = case.inout("x", case.draw(4))\ncase.launch(KERNEL, x, x, 4, threads=4)', "nothing is expected"),
        (DOUBLING + 'case.launch("k.wgsl", threads=1)', "no API has a source for every launch"),
        (DOUBLING + "yield", "plain function"),
    ],
)
def test_a_case_that_could_prove_nothing_is_an_error(project, body, cause):
    project.workload(body)
    case = project.case(devices=("opencl",))
    assert case.status == "error" and cause in case.findings[0].message


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("def f(:\n", 1, "SyntaxError"),
        (HEADER + "import absent_module\n", 3, "ModuleNotFoundError"),
        (HEADER + "@gw.workload(sises=[1])\ndef f(case): pass\n", 3, "sises"),
        (HEADER + "gw.run('w.py')\n", 3, "while a workload file was being loaded"),
        (HEADER + "@gw.workload\ndef f(case): pass\n" * 2, 5, "already a workload named 'f'"),
        (HEADER + "def make():\n    gw.workload(lambda case: 0)\nmake(), make()", 4, "its own __name__"),
    ],
)
def test_a_file_that_does_not_load(project, text, line, cause):
    project.write("bad.py", text)
    project.workload()
    session = project.run("bad.py", "w.py", quick=True)
    assert [case.status for case in session.cases] == ["error", "pass"]
    (finding,) = session.cases[0].findings
    assert (finding.location.file, finding.location.line) == ("bad.py", line) and cause in finding.message


@pytest.mark.slow
def test_a_reference_that_never_returns(project):
    top = "def forever(x):\n    while True: pass\n"
    project.workload(STANDARD + "case.expect(y, forever)", top=top)
    project.workload(name="good")
    session = project.run("w.py", "good.py", quick=True, timeout=1)
    assert [case.status for case in session.cases] == ["error", "pass"]
    (finding,) = session.cases[0].findings
    assert finding.kind == "timeout" and "the reference for 'y'" in finding.message
    assert (finding.location.file, finding.location.text.strip()) == ("w.py", "while True: pass")


def test_a_workload_that_kills_its_process(project):
    project.workload(STANDARD + "case.expect(y, lambda: print('last words') or os._exit(7))", top="import os")
    (finding,) = project.case().findings
    assert finding.kind == "crash" and "status 7" in finding.message and finding.log == "last words"


def test_an_exception_over_garbage_does_not_hide_the_kernels_fault(project):
    project.kernel("if (i < n - 1) y[i] = 0 * x[i];")
    project.workload(STANDARD + "case.check('c', lambda x, y: x[y.astype(int)] < 9)")
    case = project.case()
    assert (case.status, kinds(case.findings), kinds(case.notes)) == ("fail", {"unwritten"}, {"not_checked"})


def test_compile_interface_and_limit_errors(project):
    project.workload()
    project.kernel("y[i] = nothing;")
    finding = project.case().findings[0]
    assert (finding.kind, finding.location.file, finding.location.line) == ("compile", "k.cl", 3)
    project.kernel()
    project.workload(DOUBLING.replace("y, n,", "y,"))
    assert kinds(project.case().findings) == {"interface"}
    project.workload(DOUBLING.replace("threads=n", "threads=n, local=1 << 20"))
    assert kinds(project.case().findings) == {"limit"}
    project.workload(DOUBLING.replace("KERNEL", "'absent.cl'"))
    assert "cannot be read" in project.case().findings[0].message


def test_skips_say_why(project):
    project.workload("case.skip('needs ' + case.device.api)")
    assert project.case(devices=("opencl",)).reason == "needs opencl"
    project.workload(options="sizes=[64], multiple_of=4")
    assert "not a multiple of 4" in project.case(sizes=(6,)).reason
    assert "--max-memory" in project.case(max_memory=300).reason
    assert "too little host memory" in project.case(sizes=(1 << 32,)).reason


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("circuit_rat", "Did you mean 'circuit_rate'"),
        ("w.py::v", "no workload in w.py named 'v'"),
        ("ww.py", "Did you mean 'w.py'"),
        ("k.cl", "gpuwatch new k.cl"),
        ("empty.py", "has no workload"),
    ],
)
def test_a_target_that_names_nothing(project, target, cause):
    project.workload()
    project.write("empty.py", "")
    with pytest.raises(InputError, match=cause):
        project.plan(target)


def test_a_folder_runs_its_workload_files_and_no_other_script(project):
    for folder, factor in (("a", 2), ("b", 3)):
        project.write(f"{folder}/helper.py", f"FACTOR = {factor}")
        text = project.workload(
            STANDARD + "case.expect(y, lambda x: FACTOR * x)", top="from helper import FACTOR"
        )
        project.write(f"{folder}/w.py", text.read_text().replace("k.cl", "../k.cl"))
        text.unlink()
    project.write("a/deploy.py", "open('ran', 'w')")
    session = project.run(".", quick=True)
    assert [(case.source, case.status) for case in session.cases] == [("a/w.py", "pass"), ("b/w.py", "fail")]
    assert not (project.folder / "ran").exists()
    assert set(session.sources) == {"a/w.py", "b/w.py", "a/helper.py", "b/helper.py", "k.cl"}


def test_a_folder_finds_workloads_under_any_decorator(project):
    body = project.workload().read_text().partition("def w(case):")[2]
    (project.folder / "w.py").unlink()
    project.write("common.py", "from gpuwatch import workload\nkernel_test = workload(sizes=[8])")
    project.write("shared.py", f"from common import kernel_test\n@kernel_test\ndef a(case):{body}")
    project.write("alias.py", f"from gpuwatch import workload as w\n@w\ndef b(case):{body}")
    assert sorted(case.workload for case in project.run(".", quick=True).cases) == ["a", "b"]
