"""Lines that should draw a warning end in `//!`. For WGSL, they are those that Dawn rejects."""

import pytest

from gpuwatch.reflect.compilers import commands, compile_shader
from gpuwatch.reflect.hazards import hazards_of
from gpuwatch.reflect.spirv import read_spirv
from gpuwatch.reflect.traits import traits_of
from gpuwatch.reflect.wgsl import read_wgsl
from gpuwatch.workloads.kernel import Source
from tests.support import require_program

WGSL = """enable f16; enable subgroups; {directive}
@group(0) @binding(0) var<storage, read_write> rw: array<u32>;
@group(0) @binding(1) var<storage> ro: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> tile: array<u32, 4>;
var<private> own: u32;
{functions}
@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) g: vec3u) {{
{body}
}}"""
B = "workgroupBarrier();"
UNIFORMITY = [
    (f"if t < n {{ return; }}\n{B} //!", ""),
    (f"if t < n {{ rw[t] = 1; }}\n{B}", ""),
    (f"if g.x < n + ro[g.y] + arrayLength(&rw) {{ return; }}\n{B}", ""),
    ("if rw[0] > 0 {\nstorageBarrier(); //!\n}", ""),
    (f"if own > 0 {{\n{B} //!\n}}", ""),
    (f"if tile[0] > 0 {{\n{B} //!\n}}", ""),
    (f"if workgroupUniformLoad(&tile[0]) > 0 {{ {B} }}", ""),
    ("let a = workgroupUniformLoad(&tile[t]); //!", ""),
    ("let a = t > 0 && workgroupUniformLoad(&tile[0]) > 0; //!", ""),
    (f"for (var i = t; i < n; i += 4) {{\n{B} //!\n}}\n{B}", ""),
    (f"for (var i = 0u; i < n; i++) {{ if t == i {{ continue; }} rw[t] = i; }}\n{B}", ""),
    (f"loop {{\n{B} //!\ncontinuing {{ break if t > 1; }} }}", ""),
    (f"var a = 0u; while a < n {{\n{B} //!\na += t; }}", ""),
    (f"var a = t; a = n; if a > 0 {{ {B} }}", ""),
    (f"var a = vec2(t); a.x = n; if a.x > 0 {{\n{B} //!\n}}", ""),
    (f"var a = 0; if t > 0 {{ a = 1; }} if a > 0 {{\n{B} //!\n}}", ""),
    (f"var a = n; let p = &a; *p = t; if a > 0 {{\n{B} //!\n}}", ""),
    (f"if n > 0 {{ return; }} else if t > 0 {{ rw[t] = 1; }}\n{B}", ""),
    (f"switch t {{ case 0u, 1u: {{ break; }} default {{ rw[t] = 1; }} }}\n{B}", ""),
    (f"{{ let t = n; let texture_side = 2u; if texture_side < t {{ {B} }} }}", ""),
    ("f(n); if t > 0 { rw[0] = 1; }", f"fn f(a: u32) {{ if a > 0 {{ {B} }} }}"),
    ("f(t);", f"fn f(a: u32) {{ if a > 0 {{\n{B} //!\n}} }}"),
    ("if t > 0 { f(); }", f"fn f() {{ h(); }} fn h() {{\n{B} //!\n}}"),
    (f"var a = n; f(&a, t); if a > 0 {{\n{B} //!\n}}", "fn f(p: ptr<function, u32>, v: u32) { *p = v; }"),
    (f"var a = t; f(&a, n); if a > 0 {{ {B} }}", "fn f(p: ptr<function, u32>, v: u32) { *p = v; }"),
    ("if t > 0 {\nrw[0] = subgroupAdd(t); //!\n}", ""),
    ("if subgroupAll(n > 0) { rw[0] = subgroupAdd(t); }", ""),
    ("rw[0] = subgroupShuffleXor(n, t); //!", ""),
    ("if t > 0 { f(); }", "@diagnostic(off, subgroup_uniformity) fn f() { rw[0] = subgroupAdd(n); }"),
]
LITERALS = [
    ("var a = -3.4028235e+38; //!", ""),
    ("let a = 3.4028235e38f; //!", ""),
    ("let a = max(f32(t), LOW); //!", "const LOW = -3.4028235e38;"),
    ("let a = -3.4028234663852886e38; let b = 3.4028235e38 / 2.0 * f32(t); let c = 65510.0 * f32(1h);", ""),
    ("var a = 1h; a = a + a + 65510; //!", ""),
    ("let a = f(65510.0); //!", "fn f(a: f16) -> f32 { return 65510.0; }"),
]
BALLOTS = [
    ("rw[0] = subgroupBallot(t > 0).x; //!", ""),
    ("let b = subgroupBallot(t > 0); //!\nrw[0] = countOneBits(b[0]);", ""),
    ("let b = subgroupBallot(t > 0); rw[0] = b.x + b.y;", ""),
    ("let b = subgroupBallot(t > 0); rw[0] = b.x + dot(countOneBits(b), vec4(1u));", ""),
]
GLSL = """#version 450
#extension GL_KHR_shader_subgroup_ballot : require
#include "wrap.glsl"
layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint WIDTH = 64; //!
layout(binding = 0) buffer Data { int x[]; };
layout(push_constant) uniform Push { int n; int side; int shift; int rows; };
int parity(int v) { return v % 2; }
void main() {
    int i = int(gl_GlobalInvocationID.x), sum = int(WIDTH);
    if (i >= n) return;
    sum += x[i] % 7; //!
    sum += (i - 1) % n; //!
    sum += (i + shift) % n; //!
    sum += int(gl_GlobalInvocationID.x - 1u) % 4; //!
    sum += i % -3; //!
    int left = i - 2;
    sum += left % n; //!
    sum += i % n + (i / side) % side + (i * side + 1) % 4 + parity(i) + wrap(-i);
    sum += (i - 1 + n) % n + (n - 1 - i) % 4 + (i + 7 - 1) % 7;
    sum += abs(x[i]) % 7 + (x[i] & 255) % 7 + max(left, 0) % 7 + int(uint(x[i]) % 7u);
    sum += i % (WIDTH == 0 ? rows : 8);
    for (int k = 0; k < n; k++) sum += k % 3;
    for (int k = n - 1; k >= 0; k--) sum += k % 3;
    sum += bitCount(subgroupBallot(i > 0).x); //!
    uvec4 one = subgroupBallot(i > 1); //!
    uvec4 both = subgroupBallot(i > 2), whole = subgroupBallot(i > 3);
    x[i] = sum + int(one.x + both.x + both.y + whole.x + subgroupBallotBitCount(whole));
}
"""


def marked(text):
    return [number for number, line in enumerate(text.split("\n"), 1) if line.endswith("//!")]


def wgsl_hazards(folder, body, functions="", directive=""):
    text = WGSL.format(body=body, functions=functions, directive=directive)
    source = Source(folder / "a.wgsl")
    source.path.write_text(text)
    return text, hazards_of(source, read_wgsl(text, source))


@pytest.mark.parametrize(("body", "functions"), UNIFORMITY + LITERALS + BALLOTS)
def test_wgsl_is_warned_of_on_the_marked_lines(tmp_path, body, functions):
    text, found = wgsl_hazards(tmp_path, body, functions)
    assert [each.problem.location.line for each in found] == marked(text)
    assert "not_checked" not in [each.kind for each in found]


def test_a_non_uniform_barrier_names_its_condition_and_the_cause(tmp_path):
    _, (found,) = wgsl_hazards(tmp_path, f"let i = t + 1;\nif i > n {{ return; }}\n{B}")
    assert found.kind == "non_uniform_barrier"
    assert "the condition on line 11 depends on `t` on line 10" in found.problem.message


def test_an_early_return_is_blamed_and_not_the_loop_after_it(tmp_path):
    _, (found,) = wgsl_hazards(tmp_path, f"if t > n {{ return; }}\nfor (var d = 1; d < 4; d *= 2) {{ {B} }}")
    assert "the condition on line 10 depends on `t`" in found.problem.message


def test_a_directive_excuses_subgroup_operations_but_no_barrier(tmp_path):
    body = f"if t > 0 {{ rw[0] = subgroupAdd(t); {B} }}"
    _, found = wgsl_hazards(tmp_path, body, directive="diagnostic(off, subgroup_uniformity);")
    assert [each.kind for each in found] == ["non_uniform_barrier"]


def test_wgsl_that_cannot_be_followed_says_so(tmp_path):
    _, (found,) = wgsl_hazards(tmp_path, f"rw[0] = {'(' * 80}t{')' * 80};")
    assert (found.kind, found.problem.location.line) == ("not_checked", 10)


def test_a_remainder_that_glslang_miscompiles_is_pointed_out(tmp_path, monkeypatch):
    require_program("glslangValidator", "glslang-tools")
    monkeypatch.setitem(commands._COMPILERS, "hlsl", commands.GLSLANG)
    source = Source(tmp_path / "a.hlsl")
    head = "RWStructuredBuffer<float> y; [numthreads(1, 1, 1)] void main() {\n"
    for value, lines in (("fmod(y[1], y[2])", [2]), ("y[1] - y[2] * trunc(y[1] / y[2])", [])):
        source.path.write_text(f"{head}y[0] = {value}; }}")
        found = hazards_of(source, read_spirv(compile_shader(source), source))
        assert [each.problem.location.line for each in found if each.kind == "floored_remainder"] == lines
        assert traits_of(source, "main").miscompiled_remainder == bool(lines)


def test_glsl_and_its_spirv_are_warned_of_on_the_marked_lines(tmp_path):
    require_program("glslangValidator", "glslang-tools")
    (tmp_path / "wrap.glsl").write_text("int wrap(int v) {\n  return v % 5;\n}\n")
    (tmp_path / "a.comp").write_text(GLSL)

    def found(name, **settings):
        source = Source(tmp_path / name, **settings)
        return hazards_of(source, read_spirv(code, source))

    code = compile_shader(Source(tmp_path / "a.comp"))
    places = [each.problem.location for each in found("a.comp")]
    assert sorted(each.line for each in places if each.file.endswith("a.comp")) == marked(GLSL)
    assert [each.line for each in places if each.file.endswith("wrap.glsl")] == [2]
    assert "64 for WIDTH" in found("a.comp")[-1].problem.message
    assert "1 for the workgroup size" in found("a.comp")[-1].problem.message

    (tmp_path / "a.spv").write_bytes(code)
    kinds = {each.kind for each in found("a.spv", constants=(("WIDTH", 32),))}
    assert kinds == {"signed_remainder", "partial_ballot"}
