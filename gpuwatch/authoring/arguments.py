"""A kernel's arguments, each with a guess at its role."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gpuwatch.authoring.guesses import Role, guess_role
from gpuwatch.authoring.images import image_role
from gpuwatch.errors import InputError
from gpuwatch.reflect.images.types import unbindable
from gpuwatch.reflect.interface import (
    Address,
    Array,
    EntryPoint,
    Image,
    Member,
    Opaque,
    Scalar,
    Struct,
    Type,
)


@dataclass(frozen=True, slots=True)
class Argument:
    name: str  # The kernel's own, which may be empty.
    type: Type
    kind: str  # "buffer", which may be an image; "value", "local" or "sampler".
    role: Role = "inout"


def arguments_of(entry: EntryPoint, text: str, one_of_several: bool) -> list[Argument]:
    """Return them in the order in which a launch takes them, or say why no workload can be written."""
    arguments = list(_declared(entry, text))
    advice = ". Choose another entry point with --entry" if one_of_several else ""
    for each in arguments:
        is_handle = each.kind in ("texture", "sampler") or isinstance(each.type, Image)
        if is_handle and (what := unbindable(each.type)):
            message = f"{entry.name} takes '{each.name}', {what}, which gpuwatch cannot bind"
            raise InputError(message + advice)
    if all(each.role == "input" for each in arguments if each.kind == "buffer"):
        # The text showed no write, so one may be hidden in a macro or a call.
        fixed = {each.name for each in entry.bindings if each.readonly}
        fixed |= {each.name for each in entry.parameters or () if each.readonly}
        arguments = [each if each.name in fixed else replace(each, role="inout") for each in arguments]
    if all(each.role == "input" for each in arguments if each.kind == "buffer"):
        raise InputError(f"{entry.name} writes no buffer, so there is nothing to judge{advice}")
    return arguments


def _declared(entry: EntryPoint, text: str) -> Iterator[Argument]:
    for each in entry.parameters or ():
        if isinstance(each.type, Image):
            yield Argument(each.name, each.type, "buffer", image_role(each.name, each.type, text))
        elif each.kind == "buffer":
            role = "input" if each.readonly else guess_role(each.name, text, is_pointer=True)
            yield Argument(each.name, Array(each.type, None, each.type.size), "buffer", role)
        elif each.kind == "value" and isinstance(each.type, Opaque) and each.type.size == 8:
            yield Argument(each.name, Array(Opaque("void"), None, 0), "buffer")  # Compiled CUDA's pointers.
        else:
            yield Argument(each.name, each.type, each.kind)
    for binding in entry.bindings:
        if isinstance(binding.type, Image):
            yield Argument(binding.name, binding.type, "buffer", image_role(binding.name, binding.type, text))
        elif binding.kind != "uniform":
            role = "input" if binding.readonly else guess_role(binding.name, text, is_pointer=False)
            kind = "buffer" if binding.kind == "storage" else binding.kind
            is_unclear = (
                binding.other_types and not binding.readonly
            )  # Its other names may be used otherwise.
            yield Argument(binding.name, binding.type, kind, "inout" if is_unclear else role)
    blocks: list[tuple[str, Type]] = [("", entry.push_constants)] if entry.push_constants else []
    for name, block in blocks + [(each.name, each.type) for each in entry.bindings if each.kind == "uniform"]:
        for member in block.members if isinstance(block, Struct) else (Member(name, block, 0),):
            if isinstance(address := member.type, Address) and address.target:
                role = "input" if address.readonly else "inout"
                yield Argument(member.name, address.target, "buffer", role)
            else:
                yield Argument(member.name, member.type, "value")


def is_integer(type: Type) -> bool:
    return isinstance(type, Scalar) and "int" in type.name


def integer_names(values: Iterable[tuple[str, Type]]) -> Iterator[str]:
    """Yield the names of the integers among some values and their members."""
    for name, type in values:
        if isinstance(type, Struct):
            yield from integer_names((each.name, each.type) for each in type.members)
        elif name and is_integer(type):
            yield name
