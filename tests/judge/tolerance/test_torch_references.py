"""The measured tolerance of a torch reference. `torch_kernels.py` has the longer survey."""

import importlib

import pytest
import torch
from torch.nn import functional

import gpuwatch as gw
from gpuwatch.tensors import to_array, to_tensor
from gpuwatch.worker.calls.importing import own_llvm
from tests.judge.made_up import verdict_of
from tests.judge.tolerance.torch_kernels import (
    OPERATORS,
    TYPES,
    Operator,
    faults_of,
    fused,
    is_caught,
    judged,
    rows,
)
from tests.project import kinds

# torch imports Triton when it pleases, and other tests start Mesa in this process.
with own_llvm():
    importlib.import_module("triton")

REQUIRED = [
    "layer_norm",
    "softmax",
    "math_attention",
    "flash_attention",
    "flash_against_formula",
    "cross_entropy",
]
SLOW_TYPES = [pytest.param(each, marks=pytest.mark.slow) for each in (torch.float16, torch.float64)]


def own(name, *point, **options):
    operator = OPERATORS[name]
    return judged(operator, operator.kernel or operator.reference, *point, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, *SLOW_TYPES], ids=str)
@pytest.mark.parametrize("name", REQUIRED)
def test_torchs_own_kernels_pass_both_ways(name, dtype):
    for size, pattern in ((33, "normal"), (5, "integers"), (33, "large"), (7, "offset")):
        for backward in (False, True):
            verdict = own(name, dtype, size, 0, pattern, backward)
            assert not verdict.findings, (size, pattern, backward)
            assert pattern != "normal" or "weak" not in kinds(verdict.notes)


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - REQUIRED))
def test_other_operators_pass_in_bfloat16(name):
    for backward in (False, True):
        assert not own(name, torch.bfloat16, 33, backward=backward).findings


def test_torchs_convolution_without_onednn_adds_up_in_bfloat16_and_is_caught(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    x, w = (torch.ones(n, 1, 1, 1, dtype=torch.bfloat16, requires_grad=True) for n in (1024, 1))
    assert torch.autograd.grad(functional.conv2d(x, w), w, x)[0].item() == 256  # A sum of 1,024 ones.
    conv = OPERATORS["conv"]
    assert kinds(judged(conv, conv.reference, torch.bfloat16, 33, backward=True).findings) == {"mismatch"}


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("name", ["layer_norm", "softmax", "flash_attention", "cross_entropies"])
def test_faults_are_caught_even_in_bfloat16(name, backward):
    operator = OPERATORS[name]
    faults = faults_of(operator, backward).items()
    assert not [what for what, fault in faults if not is_caught(operator, fault, torch.bfloat16, 0, backward)]


def test_one_operation_is_not_excused_for_narrow_steps_inside_it():
    operator = Operator(rows, functional.gelu)
    assert kinds(
        judged(operator, lambda x: x * (1 + (x * 0.5**0.5).erf()) / 2, torch.bfloat16, 64).findings
    ) == {"mismatch"}


def test_compute_float32_demands_that_nothing_is_stored_in_between():
    operator = Operator(lambda n: rows(n) * 2, lambda a, b: a * b - a)
    assert not judged(operator, operator.reference, torch.bfloat16, 64).findings
    assert judged(operator, operator.reference, torch.bfloat16, 64, compute="float32").findings
    assert not judged(operator, fused(operator.reference), torch.bfloat16, 64, compute="float32").findings


def test_an_angle_may_be_rounded_to_float32_and_no_further():
    def turned(x, dtype=torch.float64):
        return x * (torch.arange(x.shape[-1]) * 1.2345).to(dtype).cos().to(x.dtype)

    operator = Operator(lambda n: [(1, n)], turned)
    assert not judged(operator, lambda x: turned(x, torch.float32), torch.float32, 8192).findings
    assert judged(operator, lambda x: turned(x, torch.float16), torch.float16, 512).findings


def test_operations_in_place_and_on_views_are_followed():
    def doubled_tail(x):
        y = x.exp()
        y[:, 1:].mul_(3).sub_(y[:, :1])
        return y.T.softmax(0).T

    operator = Operator(rows, doubled_tail)
    for dtype in TYPES:
        assert not judged(operator, doubled_tail, dtype, 33).findings
        assert judged(operator, fused(lambda x: 1.1 * doubled_tail(x)), dtype, 33).findings


def test_a_stored_value_that_all_rows_share_is_not_taken_for_a_gain():
    assert not own("logsumexp", torch.float16, 257, 201, "offset", True).findings


@pytest.mark.parametrize("seed", [31, 53])
def test_results_that_are_equal_share_their_rounding_and_are_no_bias(seed):
    operator = Operator(lambda n: [(4, n)], lambda x: x.log_softmax(-1))
    assert (
        judged(
            operator, operator.reference, torch.bfloat16, 33, seed, "offset", True, accumulations=33
        ).findings
        == []
    )


def test_a_reference_that_wanders_earns_no_allowance_for_storage():
    operator = Operator(rows, lambda x: x + torch.randn_like(x))
    (finding,) = judged(operator, lambda x: x, torch.bfloat16, 64).findings
    assert "different answers for the same inputs" in finding.message


def weight_gradient(module, x):
    module(x).square().sum().backward()
    return module.weight.grad


def running_mean(module, x):
    module(x)
    return module.running_mean


def rebound_mean(module, x):
    module.running_mean = module.running_mean + x.mean(0)
    return module.running_mean


@pytest.mark.parametrize(
    ("step", "dtype", "momentum"),
    [
        (weight_gradient, torch.float64, 0.1),
        (running_mean, torch.float64, 0.1),
        (running_mean, torch.bfloat16, 0.1),
        (running_mean, torch.bfloat16, None),  # It goes by the count of batches, an integer.
        (rebound_mean, torch.bfloat16, 0.1),
    ],
)
def test_a_modules_state_is_updated_once_in_each_trial_and_then_put_back(step, dtype, momentum):
    module = torch.nn.BatchNorm1d(16, momentum=momentum).to(dtype)

    def workload(case):
        case.input("x", case.draw((8, 16), "bf16"))
        case.launch("k.cl", y := case.output("y", 16, "bf16"), threads=1)
        case.expect(y, gw.torch_reference(lambda x: step(module, x)), accumulations=8)

    def found_with(gain):
        def kernel(x):
            result = step(torch.nn.BatchNorm1d(16, momentum=momentum).bfloat16(), to_tensor(x))
            result[result.abs().argmax()] *= gain
            return to_array(result)

        return kinds(verdict_of(workload, kernel).findings)

    assert (found_with(1), found_with(1.3)) == (set(), {"mismatch"})
    assert module.weight.grad is None
    assert not module.running_mean.any()
    assert not module.num_batches_tracked
