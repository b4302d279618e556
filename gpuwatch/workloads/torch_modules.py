"""The tensors that a function names, and the state of its modules. This imports torch."""

import inspect
from collections.abc import Iterator
from functools import partial
from types import CellType
from typing import Any, NamedTuple

import torch

_EMPTY = CellType()


class Slot(NamedTuple):
    """A tensor's place in a module. `module.to` or an assignment may put another tensor there."""

    owner: torch.nn.Module
    name: str  # As in the outermost module's state_dict.
    is_parameter: bool

    def get(self) -> Any:
        return getattr(self.owner, self.name.rpartition(".")[2], None)

    def set(self, tensor: torch.Tensor) -> None:
        setattr(self.owner, self.name.rpartition(".")[2], tensor)


def module_state(values: list[Any]) -> Iterator[Slot]:
    """Buffers that are not persistent are left out, since they are caches."""
    for module in _named(torch.nn.Module, values, set()):
        owners, persistent = dict(module.named_modules()), module.state_dict(keep_vars=True)
        names = {name: True for name, _ in module.named_parameters()}
        names |= {name: False for name, _ in module.named_buffers() if name in persistent}
        for name, is_parameter in names.items():
            yield Slot(owners[name.rpartition(".")[0]], name, is_parameter)


def named_tensors(functions: list[Any]) -> Iterator[torch.Tensor]:
    return _named(torch.Tensor, functions, set())


def _named(kind: type, values: list[Any], seen: set[int]) -> Iterator[Any]:
    """Yield the values of this kind, and those that the functions among them name."""
    for value in values:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, kind):
            yield value
        elif isinstance(value, partial):
            yield from _named(kind, [value.func, *value.args, *value.keywords.values()], seen)
        elif inspect.ismethod(value):
            yield from _named(kind, [value.__self__], seen)
        elif inspect.isfunction(value):
            named = map(value.__globals__.get, value.__code__.co_names)
            yield from (each for each in named if isinstance(each, kind))
            cells = (cell for cell in value.__closure__ or () if cell != _EMPTY)
            yield from _named(kind, [cell.cell_contents for cell in cells], seen)
