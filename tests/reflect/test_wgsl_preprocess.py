from pathlib import Path

import pytest

from gpuwatch.reflect.problems import CompileError
from gpuwatch.reflect.wgsl.preprocess import wgsl_text
from gpuwatch.reflect.wgsl.tokens import tokenize
from gpuwatch.workloads.kernel import Source


def preprocessed(text, **defines):
    return wgsl_text(Source(Path("k.wgsl").absolute(), defines=tuple(defines.items()), text=text))


def words(text):
    return [token.text for token in tokenize(text)]


@pytest.mark.parametrize(
    ("text", "defines", "expected"),
    [
        ("array<T, N>", {"T": "vec4<f32>", "N": "2u"}, "array<vec4<f32>, 2u>"),
        ("#define SQ(x) ((x) * \\\n (x))\nSQ(a +\n b) SQ", {}, "((a + b) * (a + b)) SQ"),
        ("#define CAT(a, b) a##b\n#define NONE\nCAT(vec, 4f) NONE x", {}, "vec4f x"),
        ("#define N 1\n#undef N\nN", {"N": "2"}, "2"),
        ("#define N 1\nN\n#undef N\n#define N 2\nN", {}, "1 2"),
        ("#define FLAG\n#if ABSENT\na\n#elif FLAG && defined(FLAG)\nb\n#else\nc\n#endif", {}, "b"),
        ("#if 0\n#if 1 +\n#nonsense\n#else\na\n#endif\n#endif\nb", {}, "b"),
        ("/* /* */\n#error no\n*/ a // it's \\\nN", {"N": "1"}, "a 1"),
        ("-N θN N_ 1.N", {"N": "-1"}, "- -1 θN N_ 1.N"),
        ("#ifdef A\na\n#else ifdef B\n#{B}u #B\n#else if C == true\nc\n#endif", {"B": "3"}, "3u 3"),
        (
            "override N = 4u; struct P { M: u32 } W",
            {"N": "8", "M": "1", "W": "2"},
            "override N = 4u; struct P { M: u32 } 2",
        ),
        (
            "switch m { case A: {} case 1, B: {} }",
            {"A": "2", "B": "3"},
            "switch m { case 2: {} case 1, 3: {} }",
        ),
        ("#if N > 2u\nN\n#endif", {"N": "4i"}, "4i"),
        ("#ifndef N\nconst N = 4;\n#endif\nN", {"N": "8"}, "8"),
    ],
)
def test_directives_and_macros(text, defines, expected):
    result = preprocessed(text, **defines)
    assert words(result.text) == words(expected)
    assert result.text.count("\n") == text.count("\n")


def test_a_file_may_be_included_again_with_other_macros_unless_it_says_once(workdir):
    (workdir / "each.tmpl").write_text('#include "once.tmpl"\nNAME')
    (workdir / "once.tmpl").write_text("#pragma once\nonce")
    text = '#define NAME a\n#include "each.tmpl" /* A\ncomment */\n#define NAME b\n#include <each.tmpl>\nend'
    result = preprocessed(text)
    assert {
        line.strip(): str(result.locate(at)) for at, line in enumerate(result.lines, 1) if line.strip()
    } == {
        "once": "once.tmpl:2",
        "a": "each.tmpl:2",
        "b": "each.tmpl:2",
        "end": "k.wgsl:6",
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("#ifdef A", "no #endif"),
        ("#endif", "has no #if"),
        ("#if 1 +\n#endif", "cannot be evaluated"),
        ("#ifdef\n#endif", "needs a macro's name"),
        ("#defien A", "Did you mean 'define'"),
        ("#error no  type", "#error no type"),
        ('#include "gone.wgsl"', "'gone.wgsl' is not found"),
        ('#include "k.wgsl"', "without end"),
        ("a #{SIZE}", "SIZE has no value"),
        ("#import a::b", "preprocess"),
    ],
)
def test_a_mistake_is_named_at_its_line(workdir, text, said):
    (workdir / "k.wgsl").write_text(f"a\n{text}")
    with pytest.raises(CompileError, match=said) as caught:
        wgsl_text(Source(workdir / "k.wgsl"))
    assert (caught.value.problems[0].location.file, caught.value.problems[0].location.line) == ("k.wgsl", 2)


@pytest.mark.parametrize(
    ("use", "said"),
    [("ID(array<f32, 4>)", "ID takes 1 argument, but got 2"), ("PAIR(a)", "but got 1"), ("ID(a", "closed")],
)
def test_a_wrong_call_of_a_macro_is_named_where_it_stands(use, said):
    macros = "#define ID(a) a\n#define PAIR(a, b) a b\n#define NONE() 0\n#define ANY(a, ...) a\n"
    with pytest.raises(CompileError, match=said) as caught:
        preprocessed(f"{macros}NONE() ID() ANY(1) ANY(1, 2, 3)\n{use}")
    assert caught.value.problems[0].location.line == 6
