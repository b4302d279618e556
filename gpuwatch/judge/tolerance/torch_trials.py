"""Handing the operations of a torch reference to the models of rounding. This imports torch.

A dispatch mode lies beneath autograd, so it sees a backward pass as it sees a forward one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpuwatch.dtypes import Array, DType, is_float
from gpuwatch.judge.tolerance import torch_operators as operators
from gpuwatch.judge.tolerance.instrumented import Trial
from gpuwatch.judge.tolerance.storage import Storage
from gpuwatch.tensors import map_tensors, to_array, to_tensor
from gpuwatch.workloads.recording import Callback
from gpuwatch.workloads.torch_reference import TorchReference, as_written

Args = tuple[Any, ...]
Options = dict[str, Any]

_MODELLED = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_LARGEST_EXPONENT = 80


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    """Follows which tensors were made of the inputs that it `traces`, and has `_arithmetic` do the rest."""

    def __init__(self, traces: Callable[[DType], bool]) -> None:
        super().__init__()
        self._traces = traces
        self._traced: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # By storage, which views share.
        self._depth = 0  # Of operators that are being taken in steps.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or else the first operation imports torch's compiler, which takes seconds.

    def call(self, reference: Callback, arguments: Sequence[Array]) -> Any:
        written = as_written(reference.function)  # Named by `observed`, so that its modules are found.

        def observed(*args: Any, **named: Any) -> Any:
            for buffer, tensor in zip(reference.takes, (*args, *named.values()), strict=True):
                self._traced[tensor.untyped_storage()] = self._traces(buffer.dtype)
            with self:
                return written(*args, **named)

        return replace(reference, function=TorchReference(observed))(arguments)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Args = (), options: Any = None) -> Any:
        options = options or {}
        traced = any(self._traced.get(each.untyped_storage()) for each in _floats((args, options)))
        handle = self._exact if operators.is_exact(operator, args) else self._arithmetic
        result = handle(operator, args, options, traced)
        if not operator.is_view:
            self._traced.update((each.untyped_storage(), traced) for each in _floats(result))
        return result

    def _exact(self, operator: Any, args: Args, options: Options, traced: bool) -> Any:
        return operator(*args, **options)

    def _arithmetic(self, operator: Any, args: Args, options: Options, traced: bool) -> Any:
        raise NotImplementedError

    def _in_steps(self, operator: Any, args: Args, options: Options) -> list[Any] | None:
        """Return the operator's results as its steps give them, each seen by this mode."""
        if not (steps := operators.steps_of(operator)) or "out" in options:
            return None
        self._depth += 1
        try:
            with self:
                results = steps(*args, **options)
        except (RuntimeError, TypeError, AssertionError):  # torch's steps refuse some arguments.
            return None
        finally:
            self._depth -= 1
        return None if results is NotImplemented else list(tree_leaves(results))


class Rounded(_Mode):
    """Rounds each step inside each operation, as `instrumented.py` does for NumPy."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(is_float)
        self._trial, self._rounding = trial, trial.rounding

    def _arithmetic(self, operator: Any, args: Args, options: Options, traced: bool) -> Any:
        name, function = operators.name_of(operator), operators.function_of(operator)
        written = int(_in_place(operator))
        if not operators.updates_statistics(operator):  # The update would go to a copy.
            args = (*args[:written], *map_tensors(self._captured, args[written:]))
        from_nothing = not any(isinstance(each, torch.Tensor) for each in tree_leaves(args))
        simple = function or name in operators.SUMS or from_nothing
        if not simple and (results := self._in_steps(operator, args, options)):
            if name in operators.SOFTMAXES:
                results = [self._recomputed(results[0], *args[:2])]
            return _overwritten(_again(operator, args, options), results if self._rounding.moves else [])
        before = (args[0].clone(), *args[1:]) if written else args
        result = operator(*args, **options)
        norms = _norms(operator, before, options) if name in operators.SUMS else None
        for position, tensor in enumerate(tree_leaves(result)):
            if not _floats(tensor):
                continue
            self._trial.spend(tensor.numel())
            values, rounding = to_array(tensor), self._rounding
            if from_nothing:
                rounded = rounding.constant(values)
            elif norms:
                rounded = rounding.total("sum", values, norms[position], not traced, fused=self._depth > 0)
            elif name.startswith("_fft"):
                rounded = rounding.total("fft", values, np.sqrt(np.mean(np.abs(values) ** 2)), not traced)
            elif function or torch.Tag.pointwise in operator.tags:
                function = "floor_divide" if options.get("rounding_mode") else function or name
                rounded = rounding.elementwise(function, values, _operands(before), not traced)
            else:
                rounding.coverage.complete = False
                rounded = rounding.total(name, values, 0.0, not traced)
            tensor.copy_(to_tensor(rounded))
        return result

    def _recomputed(self, weights: torch.Tensor, scores: torch.Tensor, axis: int) -> torch.Tensor:
        """Fused attention works its scores out twice, and normalises the second by the sum of the first."""
        if scores.equal(scores.float().to(scores.dtype)):  # They were given, or are exact.
            return weights
        top = scores.amax(axis, keepdim=True).nan_to_num(0, 0, 0)
        again = to_tensor(self._rounding.total("sum", to_array(top), 0.0, False))
        return weights * (again - top).clamp(max=_LARGEST_EXPONENT).exp()

    def _captured(self, tensor: torch.Tensor) -> torch.Tensor:
        """A table that was made beforehand in float64 reaches the kernel rounded."""
        if _floats(tensor) and tensor.untyped_storage() not in self._traced:
            return _with_values(tensor, self._rounding.constant(to_array(tensor)))
        return tensor


class Stored(_Mode):
    """Rounds what one operation hands to the next, once an input of the storage type has reached it.

    That is done on the way in, so the last results stay exact, and one operation alone gets no allowance.
    """

    def __init__(self, storage: Storage) -> None:
        super().__init__(lambda dtype: dtype == storage.dtype)
        self._storage = storage
        self._picked: WeakSet[Any] = WeakSet()  # Storages whose values were picked from rounded ones.

    def _exact(self, operator: Any, args: Args, options: Options, traced: bool) -> Any:
        picks = traced and operators.name_of(operator) in operators.PICKS and not _in_place(operator)
        result = operator(*(map_tensors(self._stored, args) if picks else args), **options)
        picked = picks or all(each.untyped_storage() in self._picked for each in _floats(args))
        for each in _floats(result):
            (self._picked.add if picked else self._picked.discard)(each.untyped_storage())
        return result

    def _arithmetic(self, operator: Any, args: Args, options: Options, traced: bool) -> Any:
        result = self._with_stored_operands(operator, args, options) if traced else operator(*args, **options)
        self._picked -= {each.untyped_storage() for each in _floats(result)}
        return result

    def _with_stored_operands(self, operator: Any, args: Args, options: Options) -> Any:
        name = operators.name_of(operator)
        if operators.may_store_inside(operator) and (results := self._in_steps(operator, args, options)):
            if name == "_softmax_backward_data" and results[0].numel():
                results = [results[0] + self._through_the_output(*args[:3])]
            return _overwritten(_again(operator, args, options), results)
        stored = map_tensors(self._stored, args)
        target = [args[0].copy_(stored[0])] if _in_place(operator) else stored[:1]
        result = operator(*target, *stored[1:], **options)
        if name in operators.SCATTERED_SUMS:
            terms = operator(*map_tensors(_counted, stored), **options)
            self._accumulate(result, _norms(operator, stored, options)[0], to_array(terms))
        elif name == "native_layer_norm_backward":  # On the CPU, it adds up the rows in their own type.
            for sums in _floats(result[1:]):
                rows = stored[0].reshape(-1, *sums.shape)
                self._accumulate(sums, to_array(rows.square().sum(0).sqrt()), len(rows))
        return result

    def _through_the_output(self, gradient: torch.Tensor, weights: torch.Tensor, axis: int) -> torch.Tensor:
        """Fused attention gets the sum of gradient·weights from its stored output.

        The terms of that have the gradient's usual size, even in a row where the gradient happens to cancel.
        """
        squares = gradient.square().nan_to_num(0, 0)
        usual = squares.mean(axis, keepdim=True).maximum(squares.mean())
        norm = (usual * weights.square().sum(axis, keepdim=True)).sqrt()
        return weights * to_tensor(self._storage.errors(to_array(norm)))

    def _stored(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype not in (torch.float64, torch.complex128) or tensor.untyped_storage() in self._picked:
            return tensor
        values = np.ascontiguousarray(to_array(tensor)).reshape(-1)
        moved = self._storage.stored(values.view(np.float64)).view(values.dtype)
        return _with_values(tensor, moved.reshape(tensor.shape))

    def _accumulate(self, sums: torch.Tensor, norm: Array, terms: Array | int) -> None:
        sums.copy_(to_tensor(self._storage.accumulated(to_array(sums), norm, terms)))


def _floats(values: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if getattr(each, "dtype", None) in _MODELLED]


def _in_place(operator: Any) -> bool:
    return str(operator.overloadpacket.__name__).endswith("_")


def _with_values(tensor: torch.Tensor, values: Array) -> torch.Tensor:
    """Keep the order of its axes in memory, which a result inherits and a later `view` may rely on."""
    made = to_tensor(values)
    return made if tensor.is_contiguous() else torch.empty_like(tensor).copy_(made)


def _again(operator: Any, args: Args, options: Options) -> Any:
    """Run an operator after its steps, which have already updated any running statistics."""
    if operators.updates_statistics(operator):
        args = map_tensors(torch.clone, args)
    return operator(*args, **options)


def _overwritten(result: Any, by_steps: list[Any]) -> Any:
    """The operator's own result has the right strides, and the last word on NaN and infinity."""
    for tensor, moved in zip(tree_leaves(result), by_steps, strict=False):
        if _floats(tensor) and _floats(moved) and tensor.shape == moved.shape:
            tensor.copy_(moved.where(moved.isfinite() & tensor.isfinite(), tensor))
    return result


def _operands(args: Args) -> list[Array]:
    arrays = (to_array(each) if isinstance(each, torch.Tensor) else np.asarray(each) for each in args)
    return [each for each in arrays if each.dtype.kind in "biufc"]


def _norms(operator: Any, args: Args, options: Options) -> list[Array]:
    """Return the root of the sum of the squares of the terms of each result."""
    squares = map_tensors(lambda each: (each * each.conj()) if _floats(each) else each, args)
    results = tree_leaves(operator(*squares, **{key: options[key] for key in options.keys() - {"out"}}))
    # A coordinate's rounding grows with the image, and is worth a few of the many that a sum is allowed.
    scale = (
        max(1, max(args[0].shape[2:]) / 8) if operators.name_of(operator) in operators.RESAMPLING_SUMS else 1
    )
    return [np.zeros(()) if each is None else scale * to_array(each.abs().sqrt()) for each in results]


def _counted(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor != 0).to(tensor.dtype) if _floats(tensor) else tensor
