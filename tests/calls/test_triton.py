"""Triton's kernels give a GPU's answers on any device, the interpreter included."""

import subprocess
import sys

import pytest

from tests.calls.support import DOUBLE, IMPORTS, ONE, line_of, workload
from tests.support import environment

# What a kernel stores, given bfloat16 `v`, and the same in NumPy.
EXPRESSIONS = {
    "v * v - v": "x * x - x",
    "-tl.abs(v)": "-abs(x)",
    "tl.fma(v, v, v)": "x * x + x",
    "tl.where(v > -0.5, v, 1)": "np.where(x > -0.5, x, 1)",
    "v.to(tl.float16).to(tl.bfloat16) + i.to(tl.bfloat16)": "x + np.arange(x.size)",
    "v * 0 + tl.max(v, 0) + tl.sum((v > 0).to(tl.bfloat16), 0)": "x * 0 + x.max() + (x > 0).sum()",
    "(v * 1000).to(tl.float8e4nv).to(tl.float32)": "rounded(rounded(x * 1000).clip(-448, 448), E4M3)",
    "libdevice.log1p(libdevice.exp(v.to(tl.float32)))": "np.log1p(np.exp(x))",
    "tl.atomic_add(y + i, v) * 0 + tl.load(y + i) * 3": "3 * x",
    # A float argument is float32, so the 1000 does not swallow `v`.
    "(v + large) - large": "x",
    "tl.where((large > 0) & (v > 0), v, 0)": "np.maximum(x, 0)",
    "tl.load(x + i, mask=large > 0, other=0)": "x",
    "libdevice.signbit(v.to(tl.float32)) << 1": "2.0 * np.signbit(x)",
}


def test_arithmetic_in_bfloat16(project):
    branches = "".join(f"    if WHICH == {n}: result = {each}\n" for n, each in enumerate(EXPRESSIONS))
    kernel = f"""
import torch, triton, triton.language as tl
from triton.language.extra import libdevice
@triton.jit
def kernel(x, y, large, WHICH: tl.constexpr):
    i = tl.arange(0, 64)
    v = tl.load(x + i)
{branches}    tl.store(y + i, result)
def f(x, which):
    kernel[(1,)](x, y := torch.zeros_like(x), 1000.0, which)
    return y
def rounded(x, dtype="bfloat16"):
    return x.astype(dtype).astype(float)
E4M3 = "float8_e4m3fn"
REFERENCES = [{", ".join(f"lambda x: {each}" for each in EXPRESSIONS.values())}]
"""
    body = """
    x, y = case.input("x", case.draw(64, "bf16")), case.output("y", 64, "bf16")
    case.call(f, x, case.params["which"], returns=y)
    case.expect(y, REFERENCES[case.params["which"]], rtol=2**-7, atol=2**-6)
    """
    project.workload(body, f"{ONE}, params={{'which': range({len(EXPRESSIONS)})}}", top=kernel)
    cases = project.run().cases

    assert len(cases) == len(EXPRESSIONS)
    assert {
        list(EXPRESSIONS)[case.params["which"]]: case.findings for case in cases if case.status != "pass"
    } == {}


def test_a_number_has_the_type_of_its_annotation(project):
    ops = """
    @triton.jit
    def kernel(x, y, n: tl.int64, scale: "tl.float64", shift: tl.float64 = 0.3):
        i = tl.arange(0, 64)
        tl.store(y + i, tl.load(x + i) * scale + shift + (n * n >> 40))

    def f(x):
        kernel[(1,)](x, y := torch.empty_like(x), 2**20, scale=0.1, num_warps=1)
        return y
    """
    workload(project, ops, reference="x * 0.1 + 1.3", shape=64, dtype="float64")

    assert project.case().findings == []


def test_a_conversion_rounds_to_nearest_even(project):
    workload(
        project,
        DOUBLE.replace("dtype=x.dtype", "dtype=torch.bfloat16"),
        reference="(2 * x).astype('bfloat16')",
        result="bfloat16",
    )

    assert project.case(rtol=0, atol=0).status == "pass"


TUNED = """
@triton.autotune([triton.Config({"BLOCK": 2**n}) for n in range(5, 12)], key=["n"])
@triton.jit
def kernel(x, y, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 64)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)

def f(x):
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y := torch.empty_like(x), len(x))
    return y
"""


def test_a_static_assertion_only_rules_a_configuration_out(project):
    workload(project, TUNED)

    assert project.run(seeds=(1, 2, 3)).ok


def test_a_wrong_result_names_the_configuration_that_ran(project):
    workload(project, TUNED.replace("BLOCK <= 64", "BLOCK == 64").replace("2 * tl", "3 * tl"))

    assert "The autotuner chose kernel with BLOCK=64, num_warps=4" in project.case().findings[0].message


def test_an_error_in_a_kernel_is_told_at_its_line(project):
    workload(project, DOUBLE.replace("2 * tl.load", "absent * tl.load"))
    (finding,) = project.case().findings

    assert (finding.location.file, finding.location.line) == ("ops.py", line_of(project, "absent"))
    assert "absent" in finding.message


def interpreted_only(project):
    if project.engine.discover(["torch"]).devices[0].kind != "cpu":
        pytest.skip("kernels are compiled here")


def test_what_triton_has_removed_is_an_error_that_names_the_configuration(project):
    interpreted_only(project)
    removed = "tl.make_block_ptr(x, (n,), (1,), (0,), (BLOCK,), (0,))"
    workload(project, TUNED.replace("BLOCK <= 64)", f"BLOCK == 64)\n    {removed}"))
    (finding,) = project.case().findings

    assert (finding.kind, finding.location.line) == ("workload", line_of(project, removed))
    assert "the autotuner tried kernel with BLOCK=64" in finding.message


FAR = """
@triton.jit
def kernel(x, y, table, distance, WHICH: tl.constexpr):
    i = tl.arange(0, 64)
    if WHICH == 0: tl.store(y + 2**38, 1.0)  # Nearer, it may hit another tensor or its guard.
    if WHICH == 1: tl.atomic_add(y - i.to(tl.int64) * 2**40, 1.0, mask=i == 1)
    if WHICH == 2: tl.atomic_cas(table + 2**40, distance.to(tl.int64), distance.to(tl.int64))
    if WHICH == 3: y = tl.load(table).to(tl.pointer_type(tl.float32))
    if WHICH == 4: y += distance
    tl.store(y + i.to(tl.int64) * 2**40, 1.0, mask=i < 0)
    tl.store(y + i, 2 * tl.load(x + i))

def f(x, which):
    y = torch.empty_like(x)
    given = torch.empty_like(x) if which > 2 else y
    kernel[(1,)](x, given, torch.tensor([y.data_ptr()]), (y.data_ptr() - given.data_ptr()) // 4, which)
    return y
"""


def test_a_store_beyond_the_guards_is_an_overrun_unless_a_tensor_lies_there(project):
    interpreted_only(project)
    options = f"{ONE}, params={{'which': range(5)}}"
    workload(project, FAR, options, shape=64, call="ops.f, x, case.params['which']")
    found = {
        case.params["which"]: (case.status, [(each.kind, each.location.line) for each in case.findings])
        for case in project.run().cases
    }

    strays = {n: ("fail", [("overrun", line_of(project, f"WHICH == {n}"))]) for n in range(3)}
    assert found == strays | {3: ("pass", []), 4: ("pass", [])}


OTHER_VERSION = """
import unittest.mock
f = unittest.mock.patch("triton.__version__", "3.1.0")(f)
"""


@pytest.mark.parametrize(
    ("ops", "dtype", "reason"),
    [
        (DOUBLE + OTHER_VERSION, "bfloat16", "wrong in bfloat16: gpuwatch mends the interpreter of Triton"),
        (DOUBLE + OTHER_VERSION, "float32", ""),
        (
            DOUBLE.replace(
                "2 * tl.load(x + i, mask=i < n)", "tl.extra.libdevice.rcp_rz(tl.load(x + i, mask=i < n))"
            ),
            "float32",
            "kernel needs a GPU: libdevice.rcp_rz",
        ),
        (
            DOUBLE.replace("x.numel())\n", "x.numel()).n_regs\n"),
            "float32",
            "asks a compiled kernel for 'n_regs'",
        ),
        ("def f(x):\n    assert x.is_cuda", "float32", "f needs a GPU at ops.py:6"),
        ("def f(x):\n    return x.cuda()", "float32", "f needs a GPU at ops.py:6"),
        ("def f(x):\n    torch.cuda.Event()", "float32", "f needs a GPU at ops.py:6"),
        ("def f(x):\n    torch.cuda.device(x.device.index).__enter__()", "float32", "f needs a GPU"),
    ],
    ids=[
        "other version",
        "other in float32",
        "libdevice",
        "registers",
        "assertion",
        "cuda",
        "event",
        "index",
    ],
)
def test_what_the_interpreter_cannot_do_is_a_skip(project, ops, dtype, reason):
    interpreted_only(project)
    workload(project, f"import triton.language.extra.libdevice\n{ops}", dtype=dtype)
    case = project.case()

    assert case.status == ("skip" if reason else "pass")
    assert reason in case.reason


UNDER_DYNAMO = """
@torch.library.triton_op("tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    torch.library.wrap_triton(kernel)[(1,)](x, y := torch.empty_like(x), x.numel())
    return y

WAYS = {
    "operator": torch.compile(lambda x: doubled(x), backend="aot_eager"),
    "whole": torch.compile(lambda x: f(x), backend="aot_eager", fullgraph=True),
    "launch": torch.compile(f, backend="aot_eager"),
}
"""


def test_torch_compile_around_an_interpreted_kernel_runs_or_is_a_skip(project):
    interpreted_only(project)
    options = f"{ONE}, params={{'way': list(ops.WAYS)}}"
    workload(project, DOUBLE + UNDER_DYNAMO, options, shape=64, call="ops.WAYS[case.params['way']], x")
    found = {case.params["way"]: (case.status, "needs a GPU" in case.reason) for case in project.run().cases}

    assert found == {"operator": ("skip", True), "whole": ("skip", True), "launch": ("pass", False)}


COMPILED = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from gpuwatch.worker.calls.errors import as_users_error
from gpuwatch.worker.calls.triton.launches import narrow_types
from gpuwatch.workloads.calls import Call
from gpuwatch.workloads.errors import SourceLine

@triton.jit
def kernel(x, PRECISION: tl.constexpr, TYPE: tl.constexpr, WIDTH: tl.constexpr):
    at = x + tl.arange(0, 16)[:, None] * 16
    at += tl.arange(0, WIDTH)[None, :]
    tl.store(at, tl.dot(tl.load(at).to(TYPE), tl.load(at).to(TYPE), input_precision=PRECISION))

def code(*constants):
    names = ["PRECISION", "TYPE", "WIDTH"]
    signature = {"x": "*fp32"} | dict.fromkeys(names, "constexpr")
    source = triton.compiler.ASTSource(kernel, signature, dict(zip(names, constants)))
    return triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"]

for constants in (None, tl.float32), ("ieee", tl.float32), ("tf32x3", tl.float32), (None, tl.bfloat16):
    print(list(narrow_types("kernel", code(*constants, 16))))
try:
    code(None, tl.float32, 15)
except Exception as error:
    told = as_users_error(error, Call(code, (), {}, (), None, "torch", SourceLine("", 1)))
    print(told.location.text.strip(), "|", told)
"""


@pytest.mark.slow
def test_what_is_read_from_the_compiler_for_a_gpu(project):
    script = project.write("compiled.py", COMPILED)
    variables = environment(TRITON_CACHE_DIR=str(project.folder / "cache"))
    done = subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True)

    *types, error = done.stdout.splitlines()
    assert types == ["['tf32']", "[]", "[]", "['bfloat16']"], done.stderr
    assert error.startswith("at += tl.arange(0, WIDTH)[None, :] | ")
    assert "power of 2" in error


def test_a_wrong_result_names_the_file_of_the_kernel_that_ran(project):
    project.write("unused.py", IMPORTS + DOUBLE)
    project.write("used.py", IMPORTS + DOUBLE.replace("2 *", "3 *"))
    workload(project, "from unused import *\nfrom used import f\n", shape=64, call="lambda x: ops.f(x), x")

    assert project.case().kernels == ("used.py",)
