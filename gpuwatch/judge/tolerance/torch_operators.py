"""What each of torch's operators does to numbers. Names lack the `_` of an operator that works in place."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These answer by the order of their operands, so a rounding before them can make or break a tie.
PICKS = _names("""
    amax amin aminmax argmax argmin ceil eq floor ge gt le lt max max_pool2d_with_indices
    max_pool3d_with_indices min ne round sort topk trunc
""")
# These round nothing. To mistake one for arithmetic only allows one more rounding.
_EXACT = PICKS | _names("""
    _local_scalar_dense _to_copy _unsafe_index _unsafe_view abs all any cat clamp clamp_max clamp_min clone
    constant_pad_nd convert_element_type copy copy_to diag_embed diagonal_backward diagonal_scatter embedding
    fill flip gather hardtanh hardtanh_backward im2col index index_copy index_fill index_select isfinite isinf
    isnan isneginf lift_fresh masked_fill masked_scatter masked_select maximum minimum neg nonzero
    reflection_pad1d reflection_pad2d relu repeat replication_pad1d replication_pad2d roll scatter
    select_backward select_scatter sgn sign slice_backward slice_scatter stack take threshold_backward tril
    triu unbind unsafe_split upsample_nearest1d upsample_nearest2d where zero
""")
# These add up terms at places that indices name. torch does so in the tensor's own type.
SCATTERED_SUMS = _names("embedding_dense_backward index_add index_put _index_put_impl scatter_add")
# These interpolate at coordinates that are themselves rounded, and torch has no steps for them.
RESAMPLING_SUMS = _names("""
    upsample_bicubic2d_backward upsample_bilinear2d_backward upsample_linear1d_backward
    upsample_trilinear3d_backward
""")
# Some devices store the products' sum before they add the bias.
_BIASED_SUMS = _names("addbmm addmm addmv baddbmm convolution")
# All these are linear in each float operand.
SUMS = (
    SCATTERED_SUMS
    | RESAMPLING_SUMS
    | _BIASED_SUMS
    | _names("""
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d _trilinear avg_pool2d
    avg_pool2d_backward avg_pool3d avg_pool3d_backward bmm col2im convolution_backward cumsum dot mm mv nansum
    sum trace unfold_backward vdot
""")
)
SOFTMAXES = _names("_softmax _safe_softmax")
# torch does these wholly in float32. Any other operator may store a value between two of its steps.
_FUSED = (
    SOFTMAXES
    | (SUMS - _BIASED_SUMS)
    | _names("""
    elu elu_backward gelu gelu_backward leaky_relu leaky_relu_backward mean mish native_group_norm
    native_group_norm_backward native_layer_norm native_layer_norm_backward sigmoid_backward silu
    silu_backward softplus std std_mean tanh_backward var var_mean
""")
)

_NUMPY_NAMES = {"div": "divide", "mul": "multiply", "sub": "subtract", "rsub": "subtract"}


@cache
def name_of(operator: Any) -> str:
    return str(operator.overloadpacket.__name__).removesuffix("_")


def is_exact(operator: Any, args: tuple[Any, ...]) -> bool:
    name = name_of(operator)
    if "index_put" in name:
        return not (len(args) > 3 and args[3])  # Unless it accumulates.
    return operator.is_view or name in _EXACT or name.endswith("_like") or name.startswith(("new_", "empty"))


def updates_statistics(operator: Any) -> bool:
    """Whether it may change some operands, though its name does not say so."""
    name = name_of(operator)
    return "batch_norm" in name and "backward" not in name


def may_store_inside(operator: Any) -> bool:
    return not (function_of(operator) or name_of(operator) in _FUSED)


@cache
def function_of(operator: Any) -> str | None:
    """Return the name in `rounding.py` of an operator that is one step for each element."""
    name = name_of(operator)
    if isinstance(ufunc := getattr(np, _NUMPY_NAMES.get(name, name), None), np.ufunc):
        return ufunc.__name__
    return {"sigmoid": "expit", "rsqrt": "rsqrt", "erf": "erf", "erfc": "erfc"}.get(name)


@cache
def steps_of(operator: Any) -> Callable[..., Any] | None:
    """Return a function that gives the operator's result by simpler operators, and not in place."""
    name = name_of(operator)
    if name == "convolution":
        return _convolution
    packet = getattr(torch.ops.aten, name, None) if operator.namespace == "aten" else None
    steps: Callable[..., Any] | None = decomposition_table.get(getattr(packet, operator._overloadname, None))
    return steps


def _convolution(image: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    if bias is None:
        return NotImplemented
    sums = torch.ops.aten.convolution(image, weight, None, *rest)
    return sums + bias.reshape(-1, *[1] * (sums.ndim - 2))
