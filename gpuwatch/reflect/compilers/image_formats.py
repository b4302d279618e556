"""Taking back the format that a compiler of HLSL invents for a storage image.

`RWTexture2D<float4>` may be an image of any format that holds floats, but comes out as `rgba32f`.
"""

import re
from collections.abc import Sequence

from gpuwatch.reflect.c_family.tokens import without_comments
from gpuwatch.reflect.spirv.binary import Words, instructions, packed
from gpuwatch.reflect.spirv.names import Op

_HEADER_BYTES = 20
_TEXEL_POINTER, _IMAGE_READ = 60, 98
_WRITE_WITHOUT_FORMAT = 56
_STORAGE = 2
_STATED = re.compile(r"\b(?:image_format|format)\s*\(\s*\"|\bspv\s*::\s*format_")
_AS_IN_DXC = re.compile(r'\bvk *:: *image_format *\( *"(\w+)" *\)')
_HOLDING = (Op.LOAD, Op.FUNCTION_PARAMETER, Op.COPY_OBJECT)


def with_glslang_formats(text: str) -> str:
    """glslang passes over dxc's attribute, but has one of its own with the same names."""
    return _AS_IN_DXC.sub(r"spv::format_\1", text)


def without_invented_formats(code: bytes, texts: Sequence[str]) -> bytes:
    """An image that is read keeps its format, since many devices can only write without one."""
    listing = list(instructions(code))
    stated = any(_STATED.search(without_comments(text)) for text in texts)
    if stated or any(opcode == _TEXEL_POINTER for opcode, _ in listing):
        return code
    images = {operands[0]: operands for opcode, operands in listing if opcode == Op.TYPE_IMAGE}
    types = {each[1]: each[0] for opcode, each in listing if opcode in _HOLDING}
    read = {types.get(operands[2]) for opcode, operands in listing if opcode == _IMAGE_READ}
    nesting = (Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY, Op.TYPE_STRUCT, Op.TYPE_FUNCTION)
    nested = {word for opcode, operands in listing if opcode in nesting for word in operands}
    freed: dict[Words, int] = {}
    merged: dict[int, int] = {}  # No two types may be alike, so the first stands for the others.
    for result, operands in images.items():
        if operands[6] != _STORAGE or not read.isdisjoint({result, None}):
            continue
        unknown = (*operands[1:7], 0, *operands[8:])
        if unknown in freed and result not in nested:
            merged[result] = freed[unknown]
        elif all(unknown != other[1:] for other in images.values()):
            images[result], freed[unknown] = (result, *unknown), result
    if not freed:
        return code
    words = []
    for opcode, operands in [(Op.CAPABILITY, (_WRITE_WITHOUT_FORMAT,)), *listing]:
        if opcode in (Op.TYPE_IMAGE, Op.NAME) and operands[0] in merged:
            continue
        edited = list(images[operands[0]] if opcode == Op.TYPE_IMAGE else operands)
        if opcode == Op.TYPE_POINTER or opcode in _HOLDING:
            at = 2 if opcode == Op.TYPE_POINTER else 0
            edited[at] = merged.get(edited[at], edited[at])
        words += [(len(edited) + 1) << 16 | opcode, *edited]
    return code[:_HEADER_BYTES] + packed(words)
