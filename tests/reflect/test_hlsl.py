"""HLSL and Slang, as far as they can be judged without running."""

import sys
from dataclasses import replace

import pytest

from gpuwatch.devices.vulkan import examine
from gpuwatch.reflect.compilers import commands, compile_shader
from gpuwatch.reflect.interface import Array, Matrix
from gpuwatch.reflect.problems import CompileError, InterfaceError, NoCompilerError
from gpuwatch.workloads.kernel import Source

MAIN = "[numthreads(1, 1, 1)] void main() { y[0] = x[0]; }"
TWO = """RWStructuredBuffer<float> y;
[numthreads(8, 4, 1)] void first() { y[0] = 1; }
#if 0
[numthreads(1, 1, 1)] void absent() {}
#endif
[shader("compute")] [numthreads(16, 1, 1)] void second() { y[0] = 2; }"""


@pytest.fixture(params=["hlsl", "slang"])
def shader(request, tmp_path):
    return lambda text, **fields: Source(tmp_path / f"k.{request.param}", text=text, **fields)


@pytest.mark.parametrize(
    ("y", "x", "order"),
    [
        ("{} : register(u0)", "{} : register(t0)", {"x": 0, "y": 1}),
        ("{} : register(u2)", "{} : register(t5)", {"y": 2, "x": 5}),
        ("[[vk::binding(0)]] {} : register(u0)", "[[vk::binding(1)]] {} : register(t0)", {"y": 0, "x": 1}),
    ],
)
def test_registers_keep_their_numbers_unless_two_kinds_meet(shader, y, x, order):
    text = f"{y.format('RWStructuredBuffer<float> y')}; {x.format('StructuredBuffer<float> x')}; {MAIN}"
    bindings = examine(shader(text)).bindings
    assert [(each.name, each.binding, each.readonly) for each in bindings] == [
        (name, number, name == "x") for name, number in order.items()
    ]


@pytest.mark.parametrize(
    ("declared", "order"),
    [
        ("RWStructuredBuffer<float> x, y;", {"x": 0, "y": 1}),
        ("RWStructuredBuffer<float> y, x;", {"y": 0, "x": 1}),
        (
            "[[vk::binding(0)]] RWStructuredBuffer<float> y; [[vk::binding(1)]] StructuredBuffer<float> x;"
            "Texture2D t : register(t5); SamplerState s : register(s5);",
            {"y": 0, "x": 1},
        ),
        (
            "[[vk::binding(1)]] RWStructuredBuffer<float> y; StructuredBuffer<float> x : register(t0);"
            "SamplerState s : register(s0);",
            {"x": 0, "y": 1},
        ),
    ],
)
def test_bindings_keep_the_order_and_the_numbers_that_were_written(shader, declared, order):
    (entry,) = examine(shader(declared + MAIN)).entry_points
    assert {each.name: each.binding for each in entry.bindings} == order
    assert not {each.binding for each in entry.unused_bindings} & set(order.values())


@pytest.mark.parametrize(
    ("declared", "numbers"),
    [("{}", (0, 1, 2)), ("[[vk::binding({1})]] {0}", (3, 4, 5)), ("{} : register(u{})", (3, 4, 5))],
)
def test_hlsl_s_buffers_in_namespaces_are_numbered_like_any_other(tmp_path, declared, numbers):
    first, second, last = (declared.format("RWStructuredBuffer<float> x", each) for each in numbers)
    text = f"""namespace a {{ namespace b {{ {first}; }} {second}; }} {last};
    [numthreads(1, 1, 1)] void main() {{ x[0] = a::x[0] + a::b::x[0]; }}"""
    bindings = examine(Source(tmp_path / "k.hlsl", text=text)).bindings
    assert {each.name: each.binding for each in bindings} == dict(
        zip(("a::b::x", "a::x", "x"), numbers, strict=True)
    )


def test_blocks_are_described_as_they_were_declared(shader):
    text = """StructuredBuffer<float> idle; RWStructuredBuffer<float> y;
    cbuffer Settings { row_major float2x3 m; float2x3 r[2]; };
    struct Push { float x[2]; }; [[vk::push_constant]] ConstantBuffer<Push> push;
    [numthreads(1, 1, 1)] void main() { y[0] = m[1][2] + r[1][1][2] + push.x[1]; }"""
    (entry,) = examine(shader(text)).entry_points
    m, r = (each.type for each in entry.bindings[-1].type.members)
    assert (m, r) == (Matrix(m.scalar, 3, 2, 16, row_major=True), Array(Matrix(m.scalar, 3, 2, 16), 2, 48))
    assert entry.push_constants.members[0].type.count == 2
    assert [(each.name, each.binding) for each in (*entry.unused_bindings, entry.bindings[0])] == [
        ("idle", 0),
        ("y", 1),
    ]


def test_every_entry_point_is_listed_and_one_must_be_chosen(shader):
    sizes = {each.name: each.workgroup_size for each in examine(shader(TWO)).entry_points}
    assert sizes == {"first": (8, 4, 1), "second": (16, 1, 1)}
    for entry, said in ((None, "several entry points"), ("secnod", "Did you mean 'second'")):
        with pytest.raises(InterfaceError, match=said):
            compile_shader(shader(TWO, entry=entry))


@pytest.mark.parametrize(
    "other", ["void other() {}", "#if HIDDEN\n[numthreads(2, 1, 1)] void other() {}\n#endif"]
)
def test_main_never_runs_in_place_of_the_function_that_was_named(shader, other):
    text = f"RWStructuredBuffer<float> x, y;\n{other}\n{MAIN}"
    assert examine(shader(text, entry="alias")).entry_points[0].name == "alias"
    with pytest.raises(InterfaceError, match=r"other\(\) cannot be its entry point"):
        compile_shader(shader(text, entry="other"))


@pytest.mark.parametrize("head", ["[noinline, numthreads(2, 1, 1)] void", "[numthreads(2, 1, 1)] func"])
def test_slang_s_other_spellings_of_an_entry_point_are_found(tmp_path, head):
    text = f"RWStructuredBuffer<float> x, y; {head} other() {{ y[0] = 1; }} {MAIN}"
    (entry,) = examine(Source(tmp_path / "k.slang", "other", text=text)).entry_points
    assert entry.workgroup_size == (2, 1, 1)


def test_a_shader_without_an_entry_point_is_no_empty_kernel(shader):
    with pytest.raises(CompileError):
        compile_shader(shader("void other() {}", entry="main"))


def test_a_module_of_resources_alone_is_said_to_have_no_entry_point(shader):
    with pytest.raises(CompileError, match=r"no compute entry point|no exported symbols"):
        compile_shader(shader("RWStructuredBuffer<float> y;"))


def test_a_missing_compiler_is_named_with_its_remedy(shader, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(commands, "find_spec", lambda name: None)
    with pytest.raises(NoCompilerError, match="Vulkan SDK"):
        compile_shader(shader(TWO, entry="first"))


def test_dxc_comes_first_and_its_errors_are_placed(workdir, monkeypatch):
    """No package has dxc, so this one only repeats its arguments, in an error of dxc's form."""
    say = 'print("gpuwatch_0.hlsl:2:7: error:", *sys.argv[1:]); sys.exit(1)'
    (workdir / "dxc").write_text(f"#!{sys.executable} -S\nimport sys; {say}")
    (workdir / "dxc").chmod(0o755)
    monkeypatch.setenv("PATH", str(workdir), prepend=":")
    with pytest.raises(CompileError, match=r"^k\.hlsl:2:7: -spirv .* -E first .*-T cs_6_5"):
        compile_shader(Source(workdir / "k.hlsl", "first", text=TWO))


def test_a_source_language_that_is_newer_than_the_validator_is_no_fault(tmp_path):
    code = compile_shader(source := Source(tmp_path / "k.hlsl", "first", text=TWO))
    hlsl = b"\x03\0\x03\0\x05\0\0\0"  # OpSource HLSL
    assert code.count(hlsl) == 1
    (tmp_path / "k.spv").write_bytes(code.replace(hlsl, hlsl[:4] + b"\x63\0\0\0"))
    assert examine(replace(source, path=tmp_path / "k.spv", text=None)).entry_points
