"""Modules outlast their calls, and a newcomer's slips get their remedies."""

import subprocess
import sys

import pytest

from tests.project import kinds

START = """
x = case.input("x", case.draw((8, 4)))
m = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
"""
Y = "y = case.output('y', x.shape)\n"
SAME = "\ncase.expect(y, lambda x: x)"
TOP = "import torch\nimport triton\n@triton.jit\ndef kernel(x):\n    pass\n"


@pytest.mark.parametrize("rebind", ["", "m[1].running_mean = m[1].running_mean + 1"])
def test_gradients_and_running_statistics_start_afresh_in_each_run(project, rebind):
    body = f"""
dw, mean = case.output("dw", 4), case.output("mean", 4)
def step(x):
    {rebind}
    m.to(x.device)(x).square().sum().backward()
    return m[1].weight.grad, m[1].running_mean
case.call(step, x, returns=(dw, mean))
case.expect((dw, mean), gw.torch_reference(step))
"""
    project.workload(START + body, top=TOP)

    assert project.case().status == "pass"


@pytest.mark.parametrize(
    ("given", "weight", "named"),
    [("m", "w[0].weight", "the parameter '0.weight'"), ("m[0].weight.detach()", "w", "the shape (4, 4)")],
)
def test_a_reference_does_not_share_clobbered_weights(project, given, weight, named):
    body = f"""
case.call(lambda x, w: x @ {weight}.data.zero_(), x, {given}, returns=y)
case.expect(y, gw.torch_reference(lambda x: x @ m[0].weight))
"""
    project.workload(START + Y + body, top=TOP)
    findings = project.case().findings

    assert kinds(findings) == {"input_modified", "mismatch"}
    assert any(named in each.message for each in findings)


@pytest.mark.parametrize(
    ("weights", "found"), [("w.zero_()", {"input_modified", "mismatch"}), ("cache.copy_(w)", set())]
)
def test_a_reference_does_not_share_a_clobbered_tensor_that_both_only_name(project, weights, found):
    body = f"""
w, cache = torch.full((4,), 3.0), torch.zeros(4)
case.call(lambda x: x * {weights}.to(x.device), x, returns=y)
case.expect(y, gw.torch_reference(lambda x: x * w))
"""
    project.workload(START + Y + body, top=TOP)

    assert kinds(project.case().findings) == found


def test_a_module_is_moved_again_only_when_it_has_changed(monkeypatch):
    import torch

    from gpuwatch.worker.calls import torch_arrays

    monkeypatch.setattr(torch_arrays, "make_current", lambda device: None)
    arrays, module = torch_arrays.TorchArrays(torch.device("meta")), torch.nn.Linear(2, 2)
    moved = arrays.adopt(module)

    assert arrays.adopt(module) is moved
    module.weight.data.zero_()
    assert arrays.adopt(module) is not moved
    assert arrays.adopt(module.bfloat16()).weight.dtype == torch.bfloat16
    assert not arrays.adopt(module.eval()).training


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        ("case.call(torch.clone, x)" + SAME, "no call has 'y'; add `returns=`"),
        ("y = case.call(torch.clone, x)" + SAME, "puts results in `returns=`"),
        ("case.call(lambda: x.clone(), returns=y)" + SAME, "as an argument of case.call"),
        ("case.call(kernel, y)" + SAME, "`kernel[grid]`"),
        ("case.launch(kernel, y, threads=1)" + SAME, "`kernel[grid]`"),
        ("case.call(abs, x, returns=y)\ncase.expect(y, lambda x: x.abs())", "gw.torch_reference"),
        ("case.call(abs, x, returns=y)\ncase.expect(y, lambda x: torch.abs(x))", "gw.torch_reference"),
        ("case.call(m, x, returns=y)\ncase.expect(y, gw.torch_reference(m))", "`using=`"),
    ],
)
def test_a_slip_is_told_its_remedy(project, slip, remedy):
    project.workload(START + Y + slip, top=TOP)
    (finding,) = project.case(devices=("torch",)).findings

    assert remedy in finding.message


def test_triton_can_be_imported_beside_the_llvm_of_mesa():
    program = """
import wgpu
from gpuwatch.worker.calls.importing import own_llvm
wgpu.gpu.enumerate_adapters_sync()
with own_llvm():
    import triton
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    ("fault", "blamed"), [("y = y.half().float()", True), ("y[0, 0] = x.half().max() / 0", False)]
)
def test_float16_is_blamed_for_an_overflow_only_if_that_accounts_for_it(project, fault, blamed):
    body = f"""
x = case.input("x", case.draw((16, 64), low=2048, high=2064))
def f(x):
    y = x.half().float().sum(1, keepdim=True).repeat(1, 64)
    {fault}
    return y
case.call(f, x, returns=(y := case.output("y", x.shape)))
case.expect(y, lambda x: x.astype("float16").astype(float).sum(1, keepdims=True) + 0 * x, accumulations=64)
"""
    project.workload(body, top=TOP)
    case = project.case()

    assert kinds(case.findings) == {"non_finite"}
    assert ("which float16 cannot hold" in " ".join(case.tensors[0].diagnosis)) == blamed


@pytest.mark.slow
def test_a_compiled_function_outlasts_its_files_being_loaded_again(project):
    body = Y + "case.call(compiled, x, returns=y)\ncase.expect(y, lambda x: 2 * x)"
    top = "import torch\ncompiled = torch.compile(lambda x: 2 * x, backend='eager')"
    project.workload(START + body, top=top)

    assert [project.case().findings for _ in range(2)] == [[], []]
