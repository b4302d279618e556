"""What an OpenCL kernel's text says of its images and samplers, beyond what the driver reports."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from gpuwatch.reflect.c_family.declarations import Declaration
from gpuwatch.reflect.c_family.tokens import spelled, without_comments
from gpuwatch.reflect.composition import reachable
from gpuwatch.reflect.images.types import VIEWS, image_type
from gpuwatch.reflect.interface import Access, EntryPoint, Image, Opaque, Parameter, SamplerType

LINEAR_FILTER = "linear_filter"  # Among an entry point's `calls`, if it may use such a sampler of its own.

_IMAGE = re.compile(r"\bimage(\w+)_t\b")
# One component of a vector, in more than an offset. It may scale floats, or choose between them.
_SCALAR_OPERAND = r"\.(?:[xyzw]|s\d)\b(?!(?:[+-]\d+)?\))"
_SAMPLE_TYPES = {"f": "float", "h": "float", "ui": "uint", "i": "sint"}


def opencl_image(spelling: str, access: Access) -> Opaque:
    found = _IMAGE.search(spelling)
    view = found[1].replace("1d_buffer", "buffer") if found else ""
    return image_type(view, access) if view in VIEWS else Opaque(spelling)


def with_image_uses(entry: EntryPoint, declarations: Sequence[Declaration], text: str) -> EntryPoint:
    """Add what the kernel's calls show. `text` is its file, for when it is not among the declarations."""
    own = _reached_from(entry.name, declarations)
    code = "".join(spelled(each.tokens) for each in own) if own else without_comments(text)
    body = "".join(spelled(each.plain).partition("{")[2] for each in own if entry.name in _declared(each))
    aliases = "".join(spelled(each.tokens) for each in declarations if "typedef" in each.words)
    declared = entry.parameters or ()
    samplers = re.findall(r"(\w+)=([^;,]*\bCLK_FILTER_[^;,]*)", code)
    linear = {name for name, value in samplers if "CLK_FILTER_LINEAR" in value}
    nearest = {name for name, _ in samplers} - linear - {each.name for each in declared}
    parameters = tuple(_as_used(_unaliased(each, aliases), body, nearest) for each in declared)
    calls = entry.calls | ({LINEAR_FILTER} if "CLK_FILTER_LINEAR" in code else set())
    return replace(entry, parameters=parameters, calls=calls)


def _reached_from(kernel: str, declarations: Sequence[Declaration]) -> list[Declaration]:
    """Return the kernel, and the functions and constants that it can use."""
    names: dict[str, set[str]] = {}
    for each in declarations:
        for name in _declared(each):
            names.setdefault(name, set()).update(token.text for token in each.tokens)
    reached = reachable(kernel, names) if kernel in names else set()
    return [each for each in declarations if _declared(each) & reached]


def _declared(declaration: Declaration) -> set[str]:
    if declaration.call is not None:
        return {declaration.plain[declaration.call - 1].text}
    return {name.text for name, after in pairwise(declaration.plain) if after.text == "="}


def _unaliased(parameter: Parameter, code: str) -> Parameter:
    """Some drivers name a typedef, and not the image behind it."""
    if parameter.kind != "texture" or type(alias := parameter.type) is not Opaque:
        return parameter
    found = re.search(rf"\btypedef\b([^;]*)\b{re.escape(alias.name)}\s*;", code)
    access: Access = "sampled" if parameter.readonly else "write"
    return replace(parameter, type=opencl_image(found[1], access)) if found else parameter


def _as_used(parameter: Parameter, body: str, nearest: set[str]) -> Parameter:
    type, name = parameter.type, re.escape(parameter.name)
    if isinstance(type, Image):
        endings = re.findall(rf"\b(?:read|write)_image(f|h|ui|i)\({name},", body)
        if len(kinds := {_SAMPLE_TYPES[ending] for ending in endings}) == 1:
            type = image_type(type.view, type.access, kinds.pop())
        return replace(parameter, type=replace(type, unfiltered=_is_unfiltered(name, body, nearest)))
    if isinstance(type, SamplerType):
        coordinates = re.findall(rf"\bread_image\w+\([^,;]+, {name}, \(*(\w+)\b(?!{_SCALAR_OPERAND})", body)
        if any(_is_integer(first_word, body) for first_word in coordinates):
            return replace(parameter, type=replace(type, integer_coordinates=True))
    return parameter


def _is_unfiltered(image: str, body: str, nearest: set[str]) -> bool:
    """Whether each use is a query, or a read with no sampler or with a constant one that is nearest."""
    exact = len(re.findall(rf"\bget_image_\w+\({image}\)", body))
    for word in re.findall(rf"\bread_image\w+\({image}, \(*(\w+)", body):
        exact += word in nearest or _is_integer(word, body)
    return 0 < exact == len(re.findall(rf"\b{image}\b", body))


def _is_integer(word: str, body: str) -> bool:
    """Whether an expression that starts with this word is a vector of integers."""
    # Each scope may declare the name anew.
    declared = set(re.findall(rf"\b(int|float)[24]\s+(?:[^;]*,\s*)?{word}\s*[=;]", body))
    return bool(re.fullmatch(r"(?:convert_)?int[24](?:_\w+)?", word)) or declared == {"int"}
