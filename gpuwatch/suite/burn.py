"""Full load on a card: matrix products through torch, which calls the vendor's library, each one verified.

The operands are drawn on the device, so that the card never waits for the host. One product is held against
another way of computing it, a sample of it against the CPU, and all the others against its bits.
"""

from functools import partial
from typing import Any

import numpy as np

import gpuwatch as gw
from gpuwatch.suite._common import chosen_param, whole_param
from gpuwatch.suite.maths import Array

Tensor = Any  # torch is imported only where it runs.

# The spacing of each type's values at 1, and of those of the type that it is summed in.
_EPSILONS = {"bfloat16": (2**-7, 2**-23), "float16": (2**-10, 2**-23), "float64": (2**-52, 2**-52)}
_PRODUCTS = 512  # So many that drawing and checking the operands takes a few per cent of the time.
_FEWER = 8
_SMALL_CARD = 32 << 30
_AT_ONCE = 8  # Products between two waits for the device.
_SAMPLED = 8  # Rows, and columns.
_LARGEST_ON_A_CPU = 1024


def _allowance(dtype: str, depth: int) -> tuple[float, float]:
    """Return an rtol and an atol. A library may round parts of a sum to the result's type, or truncate."""
    stored, summed = _EPSILONS[dtype]
    return stored, depth**0.5 * (8 * stored + 4 * depth * summed)


def _count_strays(a: Tensor, b: Tensor, product: Tensor) -> int:
    """Transposed, and in float32 for the halves, the same sums are left to other units of the card."""
    import torch

    rtol, atol = _allowance(str(a.dtype).removeprefix("torch."), a.shape[1])
    wide = torch.promote_types(a.dtype, torch.float32)
    other = torch.mm(b.T.to(wide), a.T.to(wide)).T
    errors = (other - product).abs_()
    return int(product.numel() - torch.count_nonzero(errors <= other.abs_().mul_(rtol).add_(atol)))


class _Verifier:
    """Holds products against the first. They are compared as words of 64 bits, which is quickest."""

    def __init__(self, first: Tensor) -> None:
        import torch

        self.products = [torch.empty_like(first) for _ in range(_AT_ONCE)]
        self._first, self._first_words = first, first.view(torch.int64)
        self._words = [product.view(torch.int64) for product in self.products]
        self._differs = first.new_zeros((_AT_ONCE, *self._first_words.shape), dtype=torch.bool)
        self._masks = list(self._differs)
        self.bits = {2: torch.int16, 8: torch.int64}[first.element_size()]

    def compare(self, slot: int) -> None:
        import torch

        torch.ne(self._words[slot], self._first_words, out=self._masks[slot])

    def faults(self) -> dict[int, tuple[int, int, int, int]]:
        """Wait for the device. By slot: a wrong element's flipped bits, its place, and the count."""
        if not self._differs.any():
            return {}
        found = {slot: self._describe(slot) for slot, mask in enumerate(self._masks) if mask.any()}
        self._differs.zero_()
        return found

    def _describe(self, slot: int) -> tuple[int, int, int, int]:
        good, bad = (each.view(self.bits) for each in (self._first, self.products[slot]))
        row = int(self._masks[slot].any(1).cpu().numpy().argmax())
        # On the host, since a card that errs cannot be trusted to say how. The card idles, so just a row.
        flipped = (good[row].cpu().numpy() ^ bad[row].cpu().numpy()).view(f"u{good.element_size()}")
        column = int((flipped != 0).argmax())
        # If they agree now, one of them was misread, which is a fault as well.
        return int(flipped[column]), row, column, int((good != bad).count_nonzero()) or 1


def _burn(outputs: dict[str, Tensor], side: int, plant: tuple[int, int, int]) -> None:
    import torch

    like, depth = outputs["sample"], outputs["rows"].shape[1]
    a, b = like.new_empty(side, depth).normal_(), like.new_empty(depth, side).normal_()
    first = torch.matmul(a, b)
    outputs["strays"].fill_(_count_strays(a, b, first))
    step = side // _SAMPLED
    outputs["rows"].copy_(a[::step])
    outputs["columns"].copy_(b[:, ::step])
    outputs["sample"].copy_(first[::step, ::step])
    outputs["checksum"].copy_(first.view(torch.int64).sum())

    verifier, report = _Verifier(first), np.zeros((len(outputs["flipped"]), 4), np.uint64)
    for start in range(0, len(report), _AT_ONCE):
        for slot, product in enumerate(verifier.products[: len(report) - start]):
            product.zero_()  # Or a product that was never written would pass.
            torch.matmul(a, b, out=product)
            verifier.compare(slot)
        for slot, fault in verifier.faults().items():
            report[start + slot] = fault

    bit, row, column = plant
    verifier.products[0].copy_(first).view(verifier.bits)[row, column] ^= 1 << bit
    verifier.compare(0)
    planted = np.array(verifier.faults().get(0, (0, 0, 0, 0)), np.uint64)
    for name, values in (("flipped", report[:, 0]), ("where", report[:, 1:]), ("planted", planted)):
        outputs[name].copy_(torch.from_numpy(values.view(np.int64)))


def _products(case: gw.Case, dtype: str) -> int:
    """Most cards are far slower in float64, and those with little memory are slow in everything."""
    if case.params["products"] != "auto":
        return whole_param(case, "products", 1, 1 << 20)
    small = (case.device.memory or 0) < _SMALL_CARD
    return _PRODUCTS // (_FEWER if dtype == "float64" else 1) // (_FEWER if small else 1)


def _matches_the_cpu(dtype: str, rows: Array, columns: Array, sample: Array) -> Array:
    rtol, atol = _allowance(dtype, len(columns))
    expected = rows.astype(np.float64) @ columns.astype(np.float64)
    return np.asarray(np.abs(sample - expected) <= atol + rtol * np.abs(expected))


@gw.workload(
    sizes=[128],
    soak_size=8192,
    multiple_of=2 * _SAMPLED,
    edges=[],
    seeds=[42],
    patterns=["normal"],
    params={"dtype": list(_EPSILONS), "products": ["auto"]},
    probes="off",
    deterministic=True,
    timeout=120,
)
def burn(case: gw.Case) -> None:
    """Tensor-core products at full power, each one verified. For soaks, and run only when it is named."""
    dtype = chosen_param(case, "dtype", _EPSILONS)
    products = _products(case, dtype)
    if case.size > _LARGEST_ON_A_CPU and case.device.kind == "cpu":
        case.skip(f"above size {_LARGEST_ON_A_CPU:,}, its products take a CPU minutes")
    if dtype == "float64" and "fp64" not in case.device.features:
        case.skip("the device has no fp64")
    # Long sums make the comparison a small part of the work. Products of either width take the same memory.
    side = case.size // 2 if dtype == "float64" else case.size
    depth = 2 * side
    shapes = {"rows": (_SAMPLED, depth), "columns": (depth, _SAMPLED), "sample": (_SAMPLED, _SAMPLED)}
    counts = {
        "flipped": (products,),
        "where": (products, 3),
        "planted": (4,),
        "strays": (1,),
        "checksum": (1,),
    }
    outputs = {name: case.output(name, shape, np.int64) for name, shape in counts.items()}
    outputs |= {name: case.output(name, shape, dtype) for name, shape in shapes.items()}
    bit, row, column = (int(case.rng.integers(limit)) for limit in (15, side, side))
    case.call(_burn, outputs, side, (bit, row, column))

    for name in ("flipped", "where", "strays"):
        case.expect(outputs[name], np.zeros(counts[name], np.int64), atol=0, allow_zero=True)
    case.expect(outputs["planted"], np.array([1 << bit, row, column, 1]), atol=0)
    case.check("every product has the bits of the first", lambda where: where[:, 2] == 0)
    case.check("the operands are random", lambda rows, columns: min(rows.std(), columns.std()) > 0.5)
    case.check("the product is not blank", lambda checksum: checksum != 0)
    sampled = [outputs[name] for name in shapes]
    case.check("a sample of the product is the CPU's", partial(_matches_the_cpu, dtype), using=sampled)
    case.info.update(products=products, flops=2 * side * side * depth * products)
