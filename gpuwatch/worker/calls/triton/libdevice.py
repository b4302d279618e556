"""libdevice for the interpreter, in which its functions would return None."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import interpreter_semantic

from gpuwatch.dtypes import Array
from gpuwatch.worker.calls.triton.arithmetic import as_tensor, stored, widened

_Function = Callable[..., Array]
_MODULES = ("libdevice", "cuda.libdevice", "hip.libdevice")


def _special(name: str) -> _Function:
    return lambda *values: getattr(import_module("scipy.special"), name)(*values)


def _round_away(x: Array) -> Array:
    return np.asarray(np.trunc(x + np.copysign(0.5, x)))


_NUMPY = "abs floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"
_FUNCTIONS: dict[str, _Function] = {
    **{name: getattr(np, name) for name in f"{_NUMPY} copysign hypot fmod pow isnan isinf signbit".split()},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{
        name: _special(name) for name in ("erf", "erfc", "erfcx", "erfinv", "erfcinv", "j0", "j1", "y0", "y1")
    },
    "normcdf": _special("ndtr"),
    "normcdfinv": _special("ndtri"),
    "lgamma": _special("gammaln"),
    "tgamma": _special("gamma"),
    "cyl_bessel_i0": _special("i0"),
    "cyl_bessel_i1": _special("i1"),
    "nearbyint": np.rint,
    "llrint": np.rint,
    "round": _round_away,
    "llround": _round_away,
    "finitef": np.isfinite,
    "isfinited": np.isfinite,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "divide": np.divide,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: 10.0**x,
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "ldexp": lambda x, n: x * 2.0**n,
    "fma": lambda x, y, z: x * y + z,
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
}


def install() -> None:
    for module in (import_module(f"triton.language.extra.{name}") for name in _MODULES):
        for name, value in list(vars(module).items()):
            if inspect.isfunction(value) and value.__module__ == module.__name__:
                setattr(module, name, _interpreted(name))


def _interpreted(name: str) -> Callable[..., Any]:
    plain = name.removeprefix("fast_")[:-1] if name.startswith("fast_") else name.removesuffix("_rn")

    def function(*arguments: Any) -> Any:
        if plain not in _FUNCTIONS:
            raise NotImplementedError(f"libdevice.{name} is not interpreted")
        tensors = [interpreter_semantic.to_tensor(each) for each in arguments]
        values = np.asarray(
            _FUNCTIONS[plain](*(widened(each.handle).data.astype(np.float64) for each in tensors))
        )
        dtype = tl.int1 if values.dtype == bool else tl.int64 if name.startswith("ll") else tensors[0].dtype
        dtype = tl.int32 if name == "signbit" else dtype
        return as_tensor(stored(values, dtype), values.shape if any(each.shape for each in tensors) else ())

    return function
