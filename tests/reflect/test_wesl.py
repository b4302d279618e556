import pytest

from gpuwatch.reflect.dependencies import files_of
from gpuwatch.reflect.problems import CompileError
from gpuwatch.reflect.wgsl.preprocess import wgsl_text
from gpuwatch.workloads.kernel import Source
from tests.reflect.test_wgsl_preprocess import preprocessed, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@if(ON) const a = 1; @else const a = 2;", "const a = 1;"),
        ("@if(OFF) fn a() {} @elif(ON && !ABSENT) fn b() {} @else fn c() {}", "fn b() {}"),
        (
            "struct S { @if(OFF) a: array<f32, 2>, @size(8) @if(ON) b: f32, @if(OFF) c: f32 }",
            "struct S { @size(8) b: f32, }",
        ),
        (
            "fn f(@if(OFF) a: u32) { @if(OFF) if a < 1 { g(); } else { h(); } @else { i(); } j(); }",
            "fn f() { { i(); } j(); }",
        ),
        (
            "@if(ON) { const a = 1; @if(OFF) const b = 2; } const c = constants::ON;",
            "const a = 1; const c = 1;",
        ),
    ],
)
def test_conditions(text, expected):
    assert words(preprocessed(text, ON="1", OFF="false").text) == words(expected)


def test_a_constant_s_sign_does_not_join_the_operator_before_it():
    assert preprocessed("const a = 2-constants::N;", N="-1").text == "const a = 2- -1;"


@pytest.fixture
def crates(workdir):
    files = {
        "maths/src/curves.wesl": "enable f16;\nconst GAIN = 2.0;\nfn unused() { absent::f(); }\n"
        "fn curve(x: f32) -> f32 {\nreturn GAIN * abs(x); }",
        "app/src/passes/shapes.wgsl": "struct Shape { GAIN: f32 }\nfn abs(x: f32) -> f32 { return x; }",
    }
    for name, text in files.items():
        (workdir / name).parent.mkdir(parents=True)
        (workdir / name).write_text(text)
    return lambda text: Source(workdir / "app/src/passes/k.wesl", text=text)


def test_imports_bring_what_is_used_and_no_name_changes_its_meaning(crates, workdir):
    source = crates(
        """import maths::curves::{curve as bend}; import super::shapes; import package::passes::shapes::Shape;
        const GAIN = 3.0;
        fn f(s: Shape) -> f32 { let curve = GAIN * s.GAIN; return bend(shapes::abs(curve)); }"""
    )
    result = wgsl_text(source)
    assert words(result.text) == words(
        """enable f16; const GAIN = 3.0;
        fn f(s: Shape) -> f32 { let curve = GAIN * s.GAIN; return curve_3(abs_4(curve)); }
        struct Shape { GAIN: f32 }
        fn curve_3(x: f32) -> f32 { return GAIN_5 * abs(x); }
        fn abs_4(x: f32) -> f32 { return x; }
        const GAIN_5 = 2.0;"""
    )
    place = result.problem_at("", result.text.index("abs(x)")).location
    assert str(place) == "maths/src/curves.wesl:5:15"
    assert {workdir / "maths/src/curves.wesl", workdir / "app/src/passes/shapes.wesl"} <= set(
        files_of(source)
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import maths::curves::curv; const a = curv;", "Did you mean 'curve'"),
        ("const a = maths::lines::line;", "module maths::lines is not found"),
        ("const a = constants::N;", "give N in `defines`"),
        ("import maths::*;", "takes a path"),
        ("@else const a = 1;", "follows no @if"),
        ("@if(A) fn f() {", "never closed"),
    ],
)
def test_a_mistake_is_named_at_its_line(crates, text, said):
    with pytest.raises(CompileError, match=f"k.wesl:2:.*{said}"):
        wgsl_text(crates(f"const first = 1;\n{text}"))
