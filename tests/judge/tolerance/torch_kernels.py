"""torch's own operators as kernels, judged against themselves in float64, and faults planted in them.

`python -m tests.judge.tolerance.torch_kernels FIRST LAST [REGEX]` judges each with these seeds, in three
types, and lists the cases that fail and the faults that were missed. Some float16 cases truly overflow.
"""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import gpuwatch as gw
from gpuwatch.tensors import to_array, to_tensor
from gpuwatch.workloads.spec import DEFAULT_PATTERNS
from tests.judge.made_up import verdict_of

TYPES = (torch.float32, torch.float16, torch.bfloat16)
SIZES = (1, 2, 3, 5, 7, 33, 64, 257, 1024)


@dataclass
class Operator:
    shapes: Callable  # Of the inputs, by size. An integer n stands for as many labels below the size.
    reference: Callable
    kernel: Callable | None = None  # If it is not the reference itself.
    faults: dict[str, Callable] = field(default_factory=dict)
    backward_faults: dict[str, Callable] = field(default_factory=dict)


def with_gradients(forward):
    """The last argument is the gradient of the result."""

    def run(*tensors):
        *inputs, dy = (each.detach().requires_grad_(each.is_floating_point()) for each in tensors)
        return torch.autograd.grad(forward(*inputs), [each for each in inputs if each.requires_grad], dy)

    return run


def fused(function):
    """Work in float32 and round once, as a Triton kernel would."""
    return lambda *given: function(*(x.float() if x.is_floating_point() else x for x in given)).to(
        given[0].dtype
    )


def narrow_sum(terms, dtype):
    """Along the last axis, which is kept. For float32 kernels, in float16."""
    dtype = torch.float16 if dtype == torch.float32 else dtype
    exact = terms.sum(-1, keepdim=True)
    kept = np.cumsum(to_array(terms.to(dtype)), -1)[..., -1:]
    return exact + (to_tensor(kept) - exact).detach()


def layer_norm(x, w, b, eps=1e-5, correction=0, total=lambda x: x.sum(-1, keepdim=True), keep=lambda x: x):
    centred = x - total(x) / x.shape[-1]
    return centred * keep(total(centred * centred) / (x.shape[-1] - correction) + eps).rsqrt() * w + b


def narrowly_summed(function):
    def run(*given):
        return fused(lambda *wide: function(*wide, total=lambda x: narrow_sum(x, given[0].dtype)))(*given)

    return run


def softmax(x, total=lambda x: x.sum(-1, keepdim=True)):
    powers = (x - x.amax(-1, keepdim=True).detach()).exp()
    return powers / total(powers)


def detached_softmax(x):
    return softmax(x, lambda powers: powers.sum(-1, keepdim=True).detach())


def attention(q, k, v, scale=None, diagonal=1, softmax=lambda scores: scores.softmax(-1)):
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    return softmax(scores.masked_fill(torch.ones_like(scores, dtype=bool).triu(diagonal), -math.inf)) @ v


def sdpa(backend=None, causal=True):
    def run(q, k, v):
        with sdpa_kernel(backend or SDPBackend.MATH):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    return run


def cross_entropy(x, labels, total=lambda x: x.sum(-1, keepdim=True), keep=lambda x: x):
    x = x - x.amax(-1, keepdim=True).detach()
    return (keep(total(x.exp()).log()) - x.gather(-1, labels[:, None]))[:, 0]


def rope(x, base=10000.0, first=0):
    half = x.shape[-1] // 2
    angles = torch.outer(first + torch.arange(x.shape[-2]), base ** (-torch.arange(half) / half))
    cos, sin, a, b = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x[..., :half], x[..., half:]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def rms_norm(x, w, eps=1e-6, total=lambda x: x.sum(-1, keepdim=True), keep=lambda x: x):
    return x * keep(total(x * x) / x.shape[-1] + eps).rsqrt() * w


def conv(x, w, b):
    return functional.conv2d(x, w, b, padding=1)


def variant(function, **changes):
    return fused(lambda *given: function(*given, **changes))


def rows(n):
    return [(2 + 97 * n % 61, n)]


def heads(n):
    return [(1, 2, n % 900, 32)] * 3


ATTENTION_FAULTS = {
    "no scale": variant(attention, scale=1),
    "no mask": variant(attention, diagonal=1 << 20),
    "mask off by one": variant(attention, diagonal=2),
}
FLASH = SDPBackend.FLASH_ATTENTION
OPERATORS = {
    "layer_norm": Operator(
        lambda n: [*rows(n), (n,), (n,)],
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        faults={
            "epsilon 1e-3": variant(layer_norm, eps=1e-3),
            "n - 1": variant(layer_norm, correction=1),
            "narrow sums": narrowly_summed(layer_norm),
        },
        backward_faults={"no variance term": variant(layer_norm, keep=torch.detach)},
    ),
    "softmax": Operator(
        rows,
        lambda x: x.softmax(-1),
        faults={"narrow sums": narrowly_summed(softmax)},
        backward_faults={"no sum term": fused(detached_softmax)},
    ),
    "log_softmax": Operator(rows, lambda x: x.log_softmax(-1)),
    "math_attention": Operator(heads, sdpa()),
    "flash_attention": Operator(
        heads,
        sdpa(),
        sdpa(FLASH),
        ATTENTION_FAULTS,
        {"no sum term": variant(attention, softmax=detached_softmax)},
    ),
    "full_flash_attention": Operator(heads, sdpa(causal=False), sdpa(FLASH, causal=False)),
    "flash_against_formula": Operator(heads, attention, sdpa(FLASH), ATTENTION_FAULTS),
    "written_attention": Operator(heads, attention),
    "cross_entropy": Operator(lambda n: [*rows(n), rows(n)[0][0]], functional.cross_entropy),
    "cross_entropies": Operator(
        lambda n: [*rows(n), rows(n)[0][0]],
        lambda x, labels: functional.cross_entropy(x, labels, reduction="none"),
        faults={"narrow sums": narrowly_summed(cross_entropy)},
        backward_faults={"no softmax term": variant(cross_entropy, keep=torch.detach)},
    ),
    "smoothed_cross_entropy": Operator(
        lambda n: [*rows(n), rows(n)[0][0]],
        lambda x, labels: functional.cross_entropy(x, labels, label_smoothing=0.1, ignore_index=3),
    ),
    "rms_norm": Operator(
        lambda n: [*rows(n), (n,)],
        lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6),
        faults={"epsilon 1e-3": variant(rms_norm, eps=1e-3), "narrow sums": narrowly_summed(rms_norm)},
        backward_faults={"no variance term": variant(rms_norm, keep=torch.detach)},
    ),
    "group_norm": Operator(
        lambda n: [(3, 4, n + 1), (4,), (4,)], lambda x, w, b: functional.group_norm(x, 2, w, b)
    ),
    "batch_norm": Operator(
        lambda n: [(4, 3, n + 1), (3,), (3,)],
        lambda x, w, b: functional.batch_norm(x, None, None, w, b, True),
    ),
    "mse": Operator(lambda n: rows(n) * 2, functional.mse_loss),
    "glu": Operator(lambda n: rows(2 * n), functional.glu),
    "resize": Operator(
        lambda n: [(1, 2, 3, n)], lambda x: functional.interpolate(x, scale_factor=1.7, mode="bilinear")
    ),
    "scaled_maximum": Operator(rows, lambda x: (1.1 * x).amax(-1)),
    "gelu": Operator(
        rows, functional.gelu, faults={"by a sigmoid": fused(lambda x: x * (1.702 * x).sigmoid())}
    ),
    "tanh_gelu": Operator(rows, lambda x: functional.gelu(x, approximate="tanh")),
    "silu": Operator(
        rows, functional.silu, backward_faults={"no sigmoid term": fused(lambda x: x * x.sigmoid().detach())}
    ),
    "swiglu": Operator(lambda n: rows(n) * 2, lambda a, b: functional.silu(a) * b),
    "tanh": Operator(rows, torch.tanh),
    "matmul": Operator(
        lambda n: [(9, n), (n, 17)],
        torch.matmul,
        faults={"narrow sums": narrowly_summed(lambda a, b, total: total(a[:, None] * b.T)[..., 0])},
    ),
    "linear": Operator(lambda n: [(2, 9, n), (17, n), (17,)], functional.linear),
    "conv": Operator(
        lambda n: [(2, 3, 5, n), (4, 3, 3, 3), (4,)],
        conv,
        # Where oneDNN lacks bfloat16, torch's own gradient is wrong: it adds up in that type.
        None if torch.ops.mkldnn._is_mkldnn_bf16_supported() else fused(conv),
        faults={"flipped": lambda x, w, b: functional.conv2d(x, w.flip(-1), b, padding=1)},
    ),
    "logsumexp": Operator(rows, lambda x: x.logsumexp(-1)),
    "cumsum": Operator(rows, lambda x: x.cumsum(-1), faults={"exclusive": lambda x: x.cumsum(-1) - x}),
    "mean": Operator(
        rows, lambda x: x.mean(-1), faults={"n - 1": lambda x: x.sum(-1) / max(1, x.shape[-1] - 1)}
    ),
    "variance": Operator(lambda n: rows(n + 1), lambda x: x.var(-1)),
    "rope": Operator(
        lambda n: [(2, n, 16)],
        rope,
        faults={"base": variant(rope, base=9000.0), "from 1": variant(rope, first=1)},
    ),
    "embedding": Operator(lambda n: [(n, 8), 100], lambda table, labels: functional.embedding(labels, table)),
}


def judged(operator, kernel, dtype, size, seed=0, pattern="normal", backward=False, **options):
    reference, wrap = operator.reference, with_gradients if backward else lambda forward: forward
    results = []

    def workload(case):
        arrays = [
            case.rng.integers(size, size=shape) if isinstance(shape, int) else case.draw(shape, dtype)
            for shape in operator.shapes(size)
        ]
        if backward:
            shape = reference(*map(to_tensor, arrays)).shape
            arrays.append(case.draw(shape, dtype).reshape(shape))
        returned = wrap(kernel)(*map(to_tensor, arrays))
        results.extend(map(to_array, returned if backward else [returned]))
        inputs = [case.input(f"x{position}", each) for position, each in enumerate(arrays)]
        outputs = [case.output(f"y{position}", each.shape, dtype) for position, each in enumerate(results)]
        case.launch("k.cl", threads=1)

        def shaped(*given):
            return wrap(reference)(
                *(each.reshape(array.shape) for each, array in zip(given, arrays, strict=True))
            )

        target = outputs if backward else outputs[0]
        case.expect(target, gw.torch_reference(shaped), using=inputs, allow_zero=True, **options)

    return verdict_of(workload, lambda *inputs: tuple(results), seed, pattern)


def faults_of(operator, backward):
    right = operator.kernel or operator.reference
    gain = {"3% gain": fused(lambda *given: 1.03 * right(*given))}
    faults = gain | operator.faults | (operator.backward_faults if backward else {})
    return {what: fault for what, fault in faults.items() if not (backward and what == "narrow sums")}


def is_caught(operator, fault, dtype, seed, backward):
    """Whether a sweep with one seed fails. An epsilon shows only in the probe for it."""
    return any(
        judged(operator, fault, dtype, size, seed, pattern, backward).findings
        for size in (7, 64, 1024, 8192)
        for pattern in ("normal", "positive", "tiny")
    )


def main(first, last, wanted=""):
    counts = Counter()
    for name, operator in OPERATORS.items():
        for dtype, backward in ((dtype, backward) for dtype in TYPES for backward in (False, True)):
            if not re.search(wanted, label := f"{name} {dtype} {'backward' if backward else 'forward'}"):
                continue
            for seed in range(int(first), int(last)):
                for turn, pattern in enumerate(DEFAULT_PATTERNS):
                    size = SIZES[(seed + turn) % len(SIZES)]
                    kernel = operator.kernel or operator.reference
                    verdict = judged(operator, kernel, dtype, size, seed, pattern, backward)
                    counts.update(["correct cases", *{finding.kind for finding in verdict.findings}])
                    for finding in verdict.findings[:1]:
                        print(f"{label}, size {size}, seed {seed}, {pattern}: {finding.message}", flush=True)
                for what, fault in faults_of(operator, backward).items():
                    caught = is_caught(operator, fault, dtype, seed, backward)
                    counts.update(["faults", *["missed"] * (not caught)])
                    if not caught:
                        print(f"{label}, seed {seed}: missed {what}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
