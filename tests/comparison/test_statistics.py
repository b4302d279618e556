import math
import tracemalloc
from dataclasses import asdict

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.comparison import statistics
from gpuwatch.comparison.statistics import gather, largest_finite
from gpuwatch.comparison.tolerances import pair_tolerance, unit_roundoff
from gpuwatch.dtypes import as_dtype, float_info, is_float
from gpuwatch.errors import InputError
from tests.support import known_answers

pytestmark = pytest.mark.filterwarnings("error")

FLOATS = ("f16", "bf16", "e4m3", "e5m2", "f32", "f64")
BIG = 150_001  # Several blocks, and the float32 path where the types allow it.


def oracle(actual, expected, rtol, atol, equal_nan=False):
    """The rule, written as plainly as possible, and each element's error / limit."""
    with np.errstate(all="ignore"):
        a, e = actual.astype(np.float64), expected.astype(np.float64)
        finite = np.isfinite(a) & np.isfinite(e)
        non_finite = ~finite & ~(equal_nan & ((a == e) | (np.isnan(a) & np.isnan(e))))
        error, limit = np.where(finite, abs(a - e), 0), atol + rtol * abs(e)
        ratio = np.where(error > 0, np.where(np.isinf(limit), 0, error / limit), 0)
        spacing = 1.0
        if is_float(actual.dtype):
            info = float_info(np.dtype(actual.dtype.type))
            exponent = np.where(e == 0, info.minexp, np.maximum(np.frexp(e)[1] - 1, info.minexp))
            spacing = np.ldexp(1.0, exponent - info.nmant)
        return {
            "wrong": int((non_finite | (error > limit)).sum()),
            "total": a.size,
            "non_finite": int(non_finite.sum()),
            "all_zero": bool((a == 0).all() and (e == 0).all()),
            "max_abs": error.max(),
            "max_rel": (error / abs(e)).max(where=finite & (e != 0), initial=0),
            "max_ulp": (error / spacing).max(),
            "budget": ratio.max(),
            "max_expected": abs(e).max(where=np.isfinite(e), initial=0),
        }, np.where(non_finite, np.nan, ratio).ravel()


def check(actual, expected, rtol, atol, equal_nan=False):
    found = asdict(gather(actual, expected, rtol, atol, equal_nan=equal_nan))
    wanted, ratios = oracle(actual, expected, rtol, atol, equal_nan)
    for name, value in wanted.items():
        assert found[name] == (value if isinstance(value, int) else pytest.approx(value, 1e-6, 1e-30)), name
    if wanted["non_finite"]:
        assert found["worst_index"] == np.isnan(ratios).argmax()
    else:
        assert ratios[found["worst_index"]] == pytest.approx(wanted["budget"], 1e-6, 1e-30)
    assert (found["budget"] > 1) == (found["wrong"] > found["non_finite"])
    return found


def drawn(rng, size, style, types):
    with np.errstate(all="ignore"):
        scale = {"tiny": 1e-40, "huge": 5e37, "wide": 10.0 ** rng.uniform(-44, 37, size)}.get(style, 10.0)
        expected = rng.standard_normal(size) * scale
        if style == "zeros":
            expected[rng.random(size) < 0.5] = 0
        spread = 10.0 ** rng.integers(-8, 1)
        actual = expected * (1 + spread * rng.standard_normal(size))
        for _ in range(rng.integers(3)):
            actual[rng.integers(size)] = rng.choice([0, 5, -3e38, 1e-45])
        if style == "special":
            for array, seed in ((actual, 0), (expected, 0), (actual, 1), (expected, 2)):
                places = np.random.default_rng(seed).integers(size, size=3)
                array[places] = rng.choice([np.nan, np.inf, -np.inf], 3)
        return actual.astype(as_dtype(types[0])), expected.astype(as_dtype(types[1]))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1 << 32),
    size=st.sampled_from([1, 7, 1000, 70_001, 140_003]),
    style=st.sampled_from(["normal", "zeros", "tiny", "huge", "wide", "special"]),
    types=st.sampled_from([("f32", "f32"), ("f32", "f64")])
    | st.tuples(*[st.sampled_from([*FLOATS, "i8", "u16", "i32", "bool"])] * 2),
    rtol=st.sampled_from([0.0, 1e-30, 1.3e-6, 1e-3, 0.25, 4.0]),
    atol=st.sampled_from([0.0, 1e-42, 1e-17, 1e-5, 1.0, 1e17]),
    equal_nan=st.booleans(),
)
def test_agrees_with_float64(seed, size, style, types, rtol, atol, equal_nan):
    check(*drawn(np.random.default_rng(seed), size, style, types), rtol, atol, equal_nan)


@pytest.mark.parametrize(("rtol", "atol"), [(0.25, 0.25), (0.1, 0.0), (0.0, 0.3), (1e-3, 0.7)])
@pytest.mark.parametrize("share", [1.0, 1e-4])
def test_counts_are_exact_at_the_boundary(rtol, atol, share):
    rng = np.random.default_rng(1)
    expected = rng.uniform(-2, 2, BIG).astype(np.float32)
    edge = (expected + atol + rtol * abs(expected.astype(float))).astype(np.float32)
    edge = (edge.view(np.int32) + rng.integers(-1, 2, BIG, np.int32)).view(np.float32)
    found = check(np.where(rng.random(BIG) < share, edge, expected), expected, rtol, atol)
    assert 0 < found["wrong"] < BIG


@pytest.mark.parametrize("size", [1, BIG])
def test_a_float32_difference_that_overflows(size):
    expected = np.full(size, 3e38, np.float32)
    assert check(-expected, expected, 2.0, 0.0)["wrong"] == 0
    assert check(-expected, expected, 1.9, 0.0)["wrong"] == size


def test_a_float64_difference_that_overflows_is_wrong_but_finite():
    found = gather(np.array([1e308, 1]), np.array([-1e308, 1]), 0.1, 0.0)
    assert (found.wrong, found.non_finite, found.max_abs) == (1, 0, math.inf)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::2],
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1),
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: x[2, 3, ...],
    ],
)
@pytest.mark.parametrize("shape", [(5, 8), (301, 503)])
@pytest.mark.parametrize("dtype", ["f32", "f64", "i64"])
def test_any_layout(view, shape, dtype):
    rng = np.random.default_rng(2)
    actual, expected = ((rng.standard_normal(shape) * 99).astype(as_dtype(dtype)) for _ in range(2))
    check(view(actual), view(expected), 0.5, 10.0)
    check(view(actual), view(expected).copy(), 0.5, 10.0)
    exact = check(view(actual), view(np.where(actual > 50, expected, actual)), 0.0, 0.0)
    assert exact["worst_index"] == (view(actual) != view(np.where(actual > 50, expected, actual))).argmax()


@pytest.mark.parametrize("shape", [(5, 8), (301, 503)])
def test_tolerances_broadcast(shape):
    rng = np.random.default_rng(3)
    actual, expected = rng.standard_normal((2, *shape), np.float32)
    check(actual, expected, rng.random(shape[1]), rng.random((shape[0], 1)))
    check(actual, expected, 0, rng.integers(0, 3, shape))


def test_a_limit_that_is_nan_passes_no_difference():
    assert gather(np.array([1.0, 2.0]), np.array([1.5, 2.5]), 0.0, np.array([np.nan, 1.0])).wrong == 1


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        (np.int64(2**63 - 1), np.int64(2**63 - 2), 1),
        (np.int64(-(2**63)), np.int64(2**63 - 1), 2.0**64),
        (np.uint64(2**64 - 1), np.uint64(2**64 - 4), 3),
        (np.uint64(2**64 - 1), np.int64(-1), 2.0**64),
        (np.uint64(2**62 + 1), np.int64(2**62), 1),
        (np.int64(2**53 + 1), np.float64(2**53), 1),
        (np.float32(2**60), np.int64(2**60 - 1), 1),
        (np.int64(-1), np.float64(-1 - 2**-40), 2**-40),
        (np.uint8(0), np.uint8(255), 255),
        (np.int8(-128), np.int8(127), 255),
        (np.True_, np.False_, 1),
    ],
)
@pytest.mark.parametrize("size", [1, BIG])
def test_integers_are_exact(actual, expected, error, size):
    actual, expected = np.full(size, actual), np.full(size, expected)
    found = gather(actual, expected, 0, 0)
    assert (found.wrong, found.max_abs, found.budget) == (size, error, math.inf)
    assert gather(actual, actual, 0, 0).wrong == gather(actual, expected, 0, error).wrong == 0


def test_long_doubles_keep_their_last_bit():
    one = np.ones(1, np.longdouble)
    assert gather(np.nextafter(one, 2), one, 0, 0).wrong == 1


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float32])
@pytest.mark.parametrize("value", [0.0, 1.0, 3.0])
def test_neighbours_are_one_ulp_apart(dtype, value):
    expected = np.array([value], dtype)
    actual = (expected.view(f"u{expected.itemsize}") + 1).view(dtype)
    assert gather(actual, expected.astype(np.float64), 0, 0).max_ulp == 1


@pytest.mark.parametrize("style", ["normal", "special"])
def test_threads_change_nothing(monkeypatch, style):
    actual, expected = drawn(np.random.default_rng(4), 400_003, style, ("f32", "f32"))
    monkeypatch.setattr(statistics, "usable_cores", lambda: 3)
    monkeypatch.setattr(statistics, "_ELEMENTS_PER_THREAD", 1000)
    check(actual, expected, 1e-6, 1e-9)
    check(actual[::-1], expected[::-1].astype(float), 1e-6, 1e-9)


def test_large_arrays_in_another_storage_order():
    expected = np.ones((101, 103, 107), np.float32).transpose(2, 0, 1)
    actual = expected.copy("K")
    actual[5, 70, 9], actual[90, 3, 11] = 3, 4
    atol = np.where(np.arange(103) == 9, 0.5, 1.0)
    assert check(actual, expected, 0.0, atol)["wrong"] == check(actual, expected, 0.0, 1.0)["wrong"] == 2


def test_no_full_size_temporary():
    expected = np.broadcast_to(np.arange(4096, dtype=np.float32), (4096, 4096))
    tracemalloc.start()
    found = gather(expected.T, expected, 0.0, 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.wrong == 4096 * 4095
    assert peak < expected.nbytes / 2


def test_empty_and_mismatched():
    assert gather(np.empty((0, 3)), np.empty((0, 3)), 0, 0).total == 0
    with pytest.raises(InputError, match="shape"):
        gather(np.ones(3), np.ones(1), 0, 0)


def test_largest_finite():
    assert largest_finite(np.array([np.nan, -7, np.inf, 2])) == 7
    assert largest_finite(np.array([-128, 1], np.int8)) == 128


@pytest.mark.parametrize("case", known_answers()["tolerance"], ids=lambda case: case["name"])
def test_known_tolerances(case):
    inputs, outputs = case["inputs"], case["outputs"]

    def derive():
        return pair_tolerance(
            as_dtype(inputs["out"]),
            accumulations=inputs["accumulations"],
            compute=inputs["compute"],
            accumulator=inputs["acc"],
            max_expected=lambda: inputs["max_abs_expected"],
        )

    if outputs["vacuous"]:
        with pytest.raises(InputError, match="vacuous"):
            derive()
    else:
        assert derive() == (outputs["rtol"], outputs["atol"])


def test_unit_roundoff():
    bits = {"f64": 53, "f32": 24, ">f4": 24, "tf32": 11, "f16": 11, "bf16": 8, "e4m3": 4, "e5m2": 3}
    assert {name: -math.log2(unit_roundoff(name)) for name in bits} == bits
    assert unit_roundoff(np.int32) == unit_roundoff("bool") == 0
