"""What a kernel's code shows about its arithmetic, as evidence for a diagnosis. No verdict rests on it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from gpuwatch.reflect.c_family.headers import absorb_options
from gpuwatch.reflect.c_family.includes import join_source
from gpuwatch.reflect.c_family.preprocess import preprocess
from gpuwatch.reflect.c_family.tokens import UnreadableError, tokenize, without_comments
from gpuwatch.reflect.compilers import compile_shader
from gpuwatch.reflect.files import read_bytes, read_text
from gpuwatch.reflect.problems import CompileError
from gpuwatch.reflect.spirv.binary import MalformedError, read_tables
from gpuwatch.reflect.spirv.traits import asks_subgroup_width, floors_remainders, narrow_types, uses_subgroups
from gpuwatch.reflect.wgsl.preprocess import wgsl_text
from gpuwatch.workloads.kernel import Source

# Each pattern is sought in tokens that are joined by spaces. Merely loading a narrow value rounds nothing.
_TYPES = {
    "opencl": {
        "float32": r"float\d*(?! \*)",
        "float16": r"half\d*(?! \*)|vstorea?_half\w*|convert_half\w*|half_(?:exp|log|r?sqrt|recip|divide)\d*",
        "bfloat16": r"intel_convert_bfloat16\w*",
    },
    "vulkan": {
        "float32": r"float|vec\d|mat\d(?:x\d)?",
        "float16": r"float16_t|f16(?:vec|mat)\w+|packHalf2x16|mediump|lowp",
        "bfloat16": r"bfloat16_t|bf16vec\d",
    },
    "webgpu": {
        "float32": r"f32|vec\df|mat\dx\df",
        "float16": r"(?<!enable )f16|vec\dh|mat\dx\dh|pack2x16float|quantizeToF16",
    },
    "cuda": {
        "float32": r"float\d?|f32",
        "float16": r"__half2?|half2|half(?= [*>(A-Za-z_])|__floats?2half\w*|f16(?:x2)?",
        "bfloat16": r"(?:__)?nv_bfloat162?|__floats?2bfloat16\w*|bf16(?:x2)?",
        "tf32": r"tf32|__float_to_tf32",
    },
}
_HALF_IS_A_VARIABLE = r"(?:int|unsigned|u?int\d+_t|size_t|long|float|double|auto) half"
_FLOAT_TO_BITS = r"as_u?int\d*|floatBitsTo(?:Int|Uint)|bitcast|__float_as_u?int|reinterpret_cast|union|memcpy"
_MASKS = {"bfloat16": r"(?i:0xffff0000)\w*", "tf32": r"(?i:0xffffe000)\w*"}
# Hashes shift by 16 too, but do not round first or shift back.
_SHIFT_DOWN, _ROUNDS_OR_SHIFTS_UP = r">>=? 16[uU]?", r"<<=? 16[uU]?|(?i:0x(?:7fff|8000)u?)"
_SUBGROUPS = {
    "opencl": r"(?:intel_|get_|get_max_|get_num_)?sub_group\w+(?= \()",
    "vulkan": r"subgroup[A-Z]\w+(?= \()|gl_(?:Subgroup\w+|NumSubgroups)",
    "webgpu": r"(?:subgroup[A-Z]\w*|quad(?:Broadcast|Swap\w+))(?= \()|(?<=builtin \( )\w*subgroup\w+",
    "cuda": r"__(?:shfl\w*|ballot\w*|(?:any|all|match_\w+|reduce_\w+)_sync|syncwarp|activemask)(?= \()"
    r"|Warp(?:Reduce|Scan)|(?:shfl|vote|redux) \. sync",
}
_WIDTH = (
    r"get_(?:max_)?sub_group_size|get_num_sub_groups|gl_SubgroupSize|gl_NumSubgroups|warpSize|WARP_SZ"
    r"|builtin \( (?:subgroup_size|num_subgroups)"
)
_NOT_FUNCTIONS = frozenset(("__attribute__", "__launch_bounds__", "workgroup_size", "builtin", "layout"))


@dataclass(frozen=True, slots=True)
class Traits:
    # The types narrower than float64 that it can round to, each with what shows that.
    narrow_types: Mapping[str, str] = field(default_factory=dict)
    subgroups: bool = False
    asks_subgroup_width: bool = False
    miscompiled_remainder: bool = False  # See `problems.FLOORED_REMAINDER`.


def traits_of(source: Source, entry: str) -> Traits:
    """A kernel that cannot be read, such as a cubin, shows nothing."""
    language = source.language
    try:
        if language in ("spirv", "hlsl", "slang"):
            tables = read_tables(read_bytes(source.path) if language == "spirv" else compile_shader(source))
            floored = language == "hlsl" and floors_remainders(tables)
            return Traits(narrow_types(tables), uses_subgroups(tables), asks_subgroup_width(tables), floored)
        if language == "cubin":
            return Traits()
        if language == "wgsl":
            text = wgsl_text(source).text
        else:
            text = read_text(source.path) if language == "ptx" else join_source(absorb_options(source)).text
    except (CompileError, MalformedError, LookupError):
        return Traits()
    return _from_text(text, source.api, entry)


@lru_cache(maxsize=16)
def _from_text(text: str, api: str, entry: str) -> Traits:
    try:
        tokens = preprocess(text, {"__CUDACC__": "1"} if api == "cuda" else {})
    except UnreadableError:
        tokens = tokenize(without_comments(text))
    # A template's arguments may be the only place where a type is named.
    named = [token.text for token in tokenize(entry)]
    code = " ".join([*named, ";", *_reached([token.text for token in tokens], named)])

    def found(pattern: str) -> str | None:
        match = re.search(rf"(?<!\S)(?:{pattern})(?!\S)", code)
        return match[0] if match else None

    if found(_HALF_IS_A_VARIABLE):
        code = code.replace(" half ", " _ ")
    types = {name: f"`{word}`" for name, pattern in _TYPES[api].items() if (word := found(pattern))}
    if found(_FLOAT_TO_BITS):
        if found(_SHIFT_DOWN) and found(_ROUNDS_OR_SHIFTS_UP):
            types.setdefault("bfloat16", "a float's bits shifted by 16")
        for name, pattern in _MASKS.items():
            if word := found(pattern):
                types.setdefault(name, f"the mask {word}")
    return Traits(types, bool(found(_SUBGROUPS[api])), bool(found(_WIDTH)))


def _reached(tokens: list[str], entry: list[str]) -> Iterator[str]:
    """Leave out the functions that the entry point cannot call, as a shared header is full of them."""
    pieces = [(_function_names(piece), piece) for piece in _top_level(tokens)]
    if not any(names & set(entry) for names, _ in pieces):
        yield from tokens
        return
    used = set(entry)
    while fresh := [piece for names, piece in pieces if not names or names & used]:
        pieces = [(names, piece) for names, piece in pieces if names and not names & used]
        for piece in fresh:
            used.update(piece)
            yield from piece


def _top_level(tokens: list[str]) -> Iterator[list[str]]:
    piece: list[str] = []
    depth = 0
    for token in tokens:
        piece.append(token)
        scope = token == "{" and not depth and (piece[0] == "namespace" or piece[-2:-1] == ['"C"'])
        depth = max(0, depth + (token == "{" and not scope) - (token == "}"))
        if not depth and token in ("{", "}", ";"):
            yield piece
            piece = []
    yield piece


def _function_names(piece: list[str]) -> set[str]:
    """Return what a function may be called, or nothing if the piece is not one that is called by name."""
    head = piece[: piece.index("{")] if "{" in piece else []
    if {"operator", "struct", "class", "uniform", "buffer"} & set(head):
        return set()
    names, depth = set(), 0
    for before, token in pairwise(head):
        if token == "(" and not depth and before.isidentifier():
            names.add(before)
        depth += (token == "(") - (token == ")")
    return names - _NOT_FUNCTIONS
