"""Making the interpreter compute as a GPU does.

It keeps bfloat16 and float8 as unsigned integers, and then adds and multiplies those. It also truncates
where a GPU rounds, keeps all of float32 in `tl.dot`, and gives a float argument the type of its neighbour.
"""

import inspect
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle
from triton.runtime.jit import KernelParam

from gpuwatch.dtypes import Array, bits_of, float_info
from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.triton.common import tf32_sign
from gpuwatch.worker.calls.watch import Watch

_AS_INTEGERS = {
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
}
_HALVES = {"fp16": "float16", "bf16": "bfloat16"}
_TF32_BITS = np.uint32(0xFFFFE000)


def install() -> None:
    around(InterpreterBuilder, "binary_op", "unary_op", "ternary_op", "create_fma")(_operation)
    around(InterpreterBuilder, "cast_impl", "create_fp_to_fp")(_cast)
    around(InterpreterBuilder, "create_dot")(_dot)
    around(InterpreterBuilder, "create_atomic_rmw")(_atomic)
    around(interpreter.ReduceScanOpInterface, "apply")(_reduction)
    around(interpreter, "_implicit_cvt")(_argument)
    around(interpreter.InterpretedFunction, "run")(_launch)


def widened(value: Any) -> Any:
    """Return a handle of a type that is kept as integers in float32, and anything else as it is."""
    if not _is_narrow(value):
        return value
    return TensorHandle(value.data.view(_AS_INTEGERS[value.dtype.scalar.name]).astype(np.float32), tl.float32)


def stored(values: Array, dtype: Any, *, truncate: bool = False) -> TensorHandle:
    """Return a handle of these values in one of Triton's types."""
    kept = interpreter._get_np_dtype(dtype)
    real = _AS_INTEGERS.get(dtype.name, kept)
    if dtype.is_fp8():  # A GPU saturates.
        values = np.clip(values, -(most := float(float_info(real).max)), most)
    rounded = np.array(values).astype(real)
    if truncate:
        bits_of(rounded)[...] -= np.abs(rounded.astype(np.float64)) > np.abs(values)
    return TensorHandle(rounded.view(kept), dtype)


def _is_narrow(value: Any) -> bool:
    return (
        isinstance(value, TensorHandle)
        and value.data.dtype.kind == "u"
        and value.dtype.scalar.name in _AS_INTEGERS
    )


def _operation(original: Wrapper, builder: Any, *operands: Any) -> Any:
    result = original(builder, *map(widened, operands))
    if result.data.dtype == bool:  # It gives a comparison the type of its operands, and broadcasts it so.
        return TensorHandle(result.data, tl.int1)
    narrow = next(filter(_is_narrow, operands), None)
    return result if narrow is None else stored(result.data, narrow.dtype.scalar)


def _cast(original: Wrapper, builder: Any, source: Any, target: Any, *rounding: Any) -> Any:
    name = target.scalar.name
    if "fp8e4b15" in (name, source.dtype.scalar.name):
        return original(builder, source, target, *rounding)
    if name in _HALVES and (watch := Watch.current) and watch.kernel:
        watch.log.narrow_types[_HALVES[name]] = f"{watch.kernel} rounds to {_HALVES[name]}"
    truncate = rounding == (interpreter._ir.ROUNDING_MODE.RTZ,)
    return stored(widened(source).data, target.scalar, truncate=truncate)


def _dot(original: Wrapper, builder: Any, a: Any, b: Any, total: Any, precision: Any, *rest: Any) -> Any:
    if a.data.dtype == np.float32 and precision == interpreter._ir.INPUT_PRECISION.TF32:
        # Tensor cores ignore the low bits, and Triton does not round first.
        a, b = (
            TensorHandle((bits_of(each.data) & _TF32_BITS).view(np.float32), tl.float32) for each in (a, b)
        )
        if watch := Watch.current:
            watch.log.narrow_types["tf32"] = tf32_sign(watch.kernel)
    return original(builder, widened(a), widened(b), total, precision, *rest)


def _atomic(
    original: Wrapper, builder: Any, kind: Any, pointers: Any, values: Any, mask: Any, *rest: Any
) -> Any:
    if not _is_narrow(values) or kind != interpreter._ir.ATOMIC_OP.FADD:
        return original(builder, kind, pointers, values, mask, *rest)
    before = np.zeros(values.data.shape, values.data.dtype)
    for index in map(tuple, np.argwhere(mask.data)):  # One by one, since addresses may repeat.
        pointer, value = (
            TensorHandle(np.array([each.data[index]]), each.dtype) for each in (pointers, values)
        )
        old = builder.create_load(pointer, None, False)
        builder.create_store(pointer, builder.create_fadd(old, value), None)
        before[index] = old.data[0]
    return TensorHandle(before, values.dtype.scalar)


def _reduction(original: Wrapper, reducer: Any, given: Any) -> Any:
    if not isinstance(given, tuple) or not any(_is_narrow(each.handle) for each in given):
        return original(reducer, given)
    results = original(reducer, tuple(as_tensor(widened(each.handle), each.shape) for each in given))
    return tuple(
        as_tensor(stored(result.handle.data, each.dtype), result.shape) if _is_narrow(each.handle) else result
        for each, result in zip(given, results, strict=True)
    )


def _launch(original: Wrapper, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Give each number the type of its annotation, as in `scale: tl.float64`."""
    given = list(args)
    for number, parameter in enumerate(inspect.signature(kernel.fn).parameters.values()):
        name = KernelParam(number, parameter, False, False).annotation_type
        value = args[number] if number < len(args) else kwargs.get(parameter.name, parameter.default)
        if name and isinstance(value, int | float) and not (dtype := tl.str_to_ty(name, None)).is_ptr():
            typed = as_tensor(stored(np.array([value]), dtype), ())
            if number < len(args):
                given[number] = typed
            else:
                kwargs[parameter.name] = typed
    return original(kernel, *given, **kwargs)


def _argument(original: Wrapper, value: Any) -> Any:
    return (
        as_tensor(stored(np.array([value]), tl.float32), ()) if isinstance(value, float) else original(value)
    )


def as_tensor(handle: TensorHandle, shape: Any) -> Any:
    dtype = handle.dtype.scalar
    return tl.tensor(handle, tl.block_type(dtype, list(shape)) if len(shape) else dtype)
