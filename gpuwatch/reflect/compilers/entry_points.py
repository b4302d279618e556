"""Which function of a shader is compiled."""

import re
from dataclasses import replace

from gpuwatch.reflect.c_family.headers import absorb_options
from gpuwatch.reflect.c_family.includes import join_source
from gpuwatch.reflect.c_family.preprocess import preprocess
from gpuwatch.reflect.c_family.tokens import UnreadableError, tokenize, without_comments
from gpuwatch.reflect.problems import InterfaceError, choose_name
from gpuwatch.workloads.kernel import Source

_COMPUTE_FUNCTION = re.compile(
    r'[\[,] (?:numthreads|shader \( "compute")[^;{}]*? (?:void|func) (\w+) [(<]', re.IGNORECASE
)
_OTHER_STAGE = re.compile(r'shader \( "(?!compute)|outputtopology')  # Mesh shaders have [numthreads] too.
_PREDEFINED = {"hlsl": {"__spirv__": "1"}, "slang": {"__SLANG__": "1", "__SLANG_COMPILER__": "1"}}


def each_entry(source: Source) -> list[Source]:
    """HLSL and Slang are compiled an entry point at a time. Return the source for each that is wanted."""
    names = _compute_functions(source) if source.language in _PREDEFINED and not source.entry else []
    return [replace(source, entry=name) for name in names] or [source]


def entry_function(source: Source) -> str:
    """As in GLSL, `entry` may be another name for a lone `main`."""
    names = _compute_functions(source)
    if not names:  # It may be hidden from this reader, and the compiler will tell.
        return source.entry or ("main" if source.language == "hlsl" else "")
    if names != ["main"]:
        return choose_name(names, source.entry, source.path)
    if source.entry not in (None, "main"):
        # In any branch of a condition, since the compiler may define macros that this reader does not.
        text = without_comments(join_source(absorb_options(source)).text)
        if source.entry in re.findall(r"\b(?:void|func)\s+(\w+)\s*[(<]", text):
            raise _starts_at_main(source)
    return "main"


def expanded_text(source: Source) -> str:
    """Return HLSL or Slang as the compiler will see it, with a space between tokens."""
    text = join_source(absorb_options(source)).text
    try:
        tokens = preprocess(text, _PREDEFINED[source.language])
    except UnreadableError:
        tokens = tokenize(without_comments(text))
    return " ".join(token.text for token in tokens)


def _compute_functions(source: Source) -> list[str]:
    heads = re.split("[;{}]", expanded_text(source))
    found = (_COMPUTE_FUNCTION.search(head) for head in heads if not _OTHER_STAGE.search(head))
    return list(dict.fromkeys(match[1] for match in found if match))


def glsl_entry_define(source: Source, texts: list[str]) -> list[tuple[str, str]]:
    """GLSL starts at `main`. `entry` is another name for it, or the function to use where there is none."""
    if source.entry is None or source.entry == "main":
        return []
    functions = re.findall(r"\bvoid\s+(\w+)\s*\(\s*(?:void\s*)?\)", "\n".join(map(without_comments, texts)))
    if source.entry not in functions:
        return []
    if "main" in functions:
        raise _starts_at_main(source)
    return [(source.entry, "main")]


def _starts_at_main(source: Source) -> InterfaceError:
    return InterfaceError(
        f"{source.path.name} starts at main(), so {source.entry}() cannot be its entry point. "
        "If the name is meant for another language, give entry as a dict by API"
    )
