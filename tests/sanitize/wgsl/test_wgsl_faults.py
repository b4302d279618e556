"""Two groups of 64 run each body. The lines of a defect end in `//!`."""

from dataclasses import replace

import pytest

from gpuwatch.engine.options import RunOptions
from gpuwatch.worker.protocol import Settings
from tests.in_process import runner_on, with_limits
from tests.support import require_api

SHADER = """{enable}
@group(0) @binding(0) var<storage> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> tmp: array<u32>;
@group(0) @binding(2) var<storage, read_write> y: array<u32>;
struct Cell {{ tag: u32, v: vec3u, m: mat2x2f, row: array<u32, 3> }}
struct Inputs {{ @builtin(local_invocation_index) t: u32, @builtin(global_invocation_id) id: vec3u }}
override WIDTH = 32u;
var<workgroup> tile: array<u32, WIDTH>;
var<workgroup> grid: array<array<u32, 8>, 8>;
var<workgroup> cells: array<Cell, 64>;
var<workgroup> count: atomic<u32>;
var<private> own: array<u32, 4>;
fn sync() {{ workgroupBarrier(); }}
{functions}
@compute @workgroup_size(WIDTH) fn main(in: Inputs) {{
let t = in.t; let i = in.id.x; var r = x[i]; _ = &tmp;
{body}
y[i] = r;
}}"""
WORKLOAD = """import numpy as np
import gpuwatch as gw

@gw.workload(sizes=[128], edges=[])
def w(case):
    x = case.input("x", np.arange(128, dtype=np.uint32))
    tmp, y = case.scratch("tmp", 128, np.uint32), case.output("y", 128, np.uint32)
    case.launch(gw.Kernel("k.wgsl", constants={"WIDTH": 64}), x, tmp, y, groups=2)
    case.expect(y, x)
"""
FAULTS = {
    "race through a let pointer": ("race", "let p = &tile[t / 2];\n*p = t; //!"),
    "race by an increment": ("race", "tile[0]++; //!"),
    "race in a loop's header": (
        "race",
        "tile[t] = 2; //!\nfor (var k = 0u; k < 2;\nk += max(1, tile[t ^ 1])) { r++; } //!",
    ),
    "race right of &&": ("race", "tile[t] = t; //!\nif t > 3 &&\ntile[t - 1] > 0 { r++; } //!"),
    "race in an else if": ("race", "tile[t] = t; //!\nif t < 1 {\n} else if tile[t - 1] > 0 { r++; } //!"),
    "race of a swizzle": ("race", "cells[t].v.z = t; //!\nr = cells[t ^ 1].v.zx.y; //!"),
    "race of a whole struct": ("race", "cells[t].m[1][1] = 1; //!\nlet c = cells[t ^ 1]; r = c.tag; //!"),
    "race of unequal structs": ("race", "var c: Cell; c.row[2] = t;\ncells[0] = c; //!"),
    "race in a function": ("race", "put(t / 2, t);", "fn put(at: u32, v: u32) {\ntile[at] = v; //!\n}"),
    "race across groups": ("race", "tmp[t] = i; //!"),
    "the barrier for buffers": ("race", "tile[t] = t; //!\nstorageBarrier();\nr = tile[t ^ 1]; //!"),
    "the barrier for shared memory": ("race", "tmp[i] = t; //!\nsync();\nr = tmp[i ^ 1]; //!"),
    "no barrier after clearing": (
        "race",
        "if t == 0 { atomicStore(&count, 0); } //!\natomicAdd(&count, 1); //!",
    ),
    "no barrier after starting a maximum": (
        "race",
        "atomicStore(&best, -0x7FFFFFFF - 1); //!\natomicMax(&best, -i32(t)); //!",
        "var<workgroup> best: atomic<i32>;",
    ),
    "no barrier before a total": ("race", "atomicAdd(&count, 1); //!\ntmp[i] = r / atomicLoad(&count); //!"),
    "no barrier before a guarded total": (
        "race",
        "atomicAdd(&count, 1); //!\nlet c = atomicLoad(&count); //!\nif c > 0 { tmp[i] = c; }",
    ),
    "past an array of atomics": (
        "out_of_bounds",
        "atomicOr(&bins[t], 1); //!",
        "var<workgroup> bins: array<atomic<u32>, 63>;",
    ),
    "past a row": ("out_of_bounds", "r = grid[0][t % 9]; //!"),
    "before a shared array": ("out_of_bounds", "tile[i32(t) - 1] = 1; //!"),
    "past a buffer": ("out_of_bounds", "tmp[i + 1] = 1; //!"),
    "past a private array": ("out_of_bounds", "own[t % 5] += 1; //!"),
    "past an inferred array": ("out_of_bounds", "var a = array(1u, t);\nr = a[t % 3]; //!"),
    "past a constant table": (
        "out_of_bounds",
        "const N = 2; const T = array<u32, N>(5, 6);\nr = T[t % 3]; //!",
    ),
    "past a computed vector": ("out_of_bounds", "let v = max(vec3(t), vec3(2)) * 2;\nr = v.xy[t % 3]; //!"),
    "past a member's array": ("out_of_bounds", "let p = &cells[t];\np.row[t % 4] = 1; //!"),
    "past a pointer parameter": (
        "out_of_bounds",
        "var a: array<u32, 2>; store(&a, t % 3); r = a[0];",
        "fn store(p: ptr<function, array<u32, 2>>, at: u32) {\n(*p)[at] = 1; //!\n}",
    ),
    "unwritten scratch": ("uninitialized", "if t > 0 { tmp[i] = 1; }\nr += tmp[i]; //!"),
    "unwritten output": ("uninitialized", "r += y[i]; //!"),
    "an unwritten bound": (
        "uninitialized",
        "let n = tmp[i]; //!\nfor (var k = 0u; k < n; k++) { r ^= k + 1; }",
    ),
    "a barrier that some miss": (
        "divergent_barrier",
        "if t > 9 { return; }\nworkgroupBarrier(); //!\nsync();",
    ),
    "a barrier that browsers reject": ("divergent_barrier", "if i < 500 {\nworkgroupBarrier(); //!\n}"),
}
CORRECT = {
    "zeroed variables": "var a: array<u32, 2>; r += a[t % 2] + own[t % 4] + tile[t ^ 1] + cells[t].row[0];",
    "guards that short-circuit": """
        if i + 1 < 128 && x[i + 1] > 0 { r++; } else if t >= 4 || own[t] > 0 { r--; }
        var k = i; while k < 128 && x[k] % 4 != 0 { k++; }
        let p = &own[t]; if t < 4 { *p = k; }""",
    "members apart": """
        cells[t].tag = t; cells[t ^ 1].v = vec3(t); cells[t ^ 2].row[2] = t; cells[t ^ 3].m[1] = vec2(1.0);
        r += cells[t ^ 4].row[1] + u32(cells[t ^ 5].m[0].y); sync(); r += cells[t ^ 6].v.x;""",
    "a pointer keeps its index": "var k = t; let p = &tile[k]; k = 0; *p = t; r += k;",
    "both barriers": """
        tmp[i] = t; tile[t] = t; storageBarrier(); sync(); r += tmp[i ^ 1] + tile[t ^ 1];""",
    "a uniform load": """
        if t == 0 { grid[0][0] = 2; }
        let n = workgroupUniformLoad(&grid[0][0]);
        if t == 1 { grid[0][0] = 3; }
        for (var k = 0u; k < n; k++) { tile[t] += k; sync(); r += tile[t ^ 1]; sync(); }""",
    "atomics": """
        tile[atomicAdd(&count, 1)] = t; sync(); atomicMax(&count, t);
        loop { let seen = atomicLoad(&count); if atomicCompareExchangeWeak(&count, seen, seen).exchanged
        { break; } } r += tile[t];""",
    "a histogram": """
        if t == 0 { atomicStore(&count, 0); } sync(); atomicAdd(&count, 1); sync();
        tmp[i] = atomicLoad(&count);""",
    "flags": """
        if t == 0 { atomicStore(&count, 1); } atomicOr(&count, t & 1); atomicMax(&count, 1); sync();
        if t == 0 { atomicStore(&count, 0); } r += atomicAdd(&count, 0); sync();
        if atomicLoad(&count) == 0 { tmp[i] = 1; } if t == 9 { atomicAdd(&count, 1); }""",
    "a lock": """
        if atomicOr(&count, 1) == 0 { atomicStore(&count, 0); } sync();
        if atomicCompareExchangeWeak(&count, 0, 1).exchanged { atomicStore(&count, 0); }""",
    "a ticket": "if atomicAdd(&count, 1) == 63 { tmp[i] = atomicLoad(&count); atomicStore(&count, 0); }",
    "a spin": """
        atomicAdd(&count, 1);
        for (var k = 0; t == 63 && k < 9; k++) {
            let c = atomicLoad(&count); if c == 64 { tmp[i] = c; atomicStore(&count, 0); break; } }""",
    "its own bits": "if t < 32 { atomicAdd(&count, 1u << t); tmp[i] = (atomicLoad(&count) >> t) & 1; }",
    "shadowed built-in names": "let u32 = t; let atomicAdd = 1u; { let tile = u32; r += tile + atomicAdd; }",
    # If instrumenting changed what the code does, the index would be out of range.
    "the order of evaluation": (
        """
        var v = 1u; let a = v + bump(&v) * v; var trail = 0u;
        for (var k = 0u; k < 9; k += bump(&v) - 2) { if k == 1 { continue; } trail = trail * 10 + k + 1; }
        switch v { case 1, 2 { trail = 0; } default { if v > 0 { break; } trail = 0; } }
        loop { let step = own[0]; own[0]++; continuing { trail += step;
            break if own[0] > 2 || first(v) > 99; } }
        trail <<= 1; trail >>= 1;
        r += own[select(4, 0, a == 5 && trail == 150)];""",
        """fn bump(p: ptr<function, u32>) -> u32 { *p += 1; return *p; }
        fn first(n: u32) -> u32 { loop { if n > 0 { break; } } return n; }""",
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("wgsl")


@pytest.fixture(scope="module")
def runner():
    with runner_on(require_api("webgpu")) as runner:
        yield runner


@pytest.fixture(scope="module")
def case(folder, warm_engine):
    (folder / "w.py").write_text(WORKLOAD)
    (folder / "k.wgsl").write_text(SHADER.format(enable="", functions="", body=""))
    plan = warm_engine.plan(RunOptions((str(folder / "w.py"),), sessions=None, quick=True))
    return replace(plan.jobs[0].case, sanitize=True)


@pytest.fixture
def sanitized(folder, runner, case):
    def run(body, functions="", enable="", runner=runner):
        text = SHADER.format(enable=enable, functions=functions, body=body)
        (folder / "k.wgsl").write_text(text)
        marked = {number for number, line in enumerate(text.split("\n"), 1) if line.endswith("//!")}
        return attempt(runner, case).result, marked

    return run


def attempt(runner, case):
    runner.begin(Settings(), None)  # So that it reads the kernel again.
    return runner.attempt(case)


def lines(finding):
    return {place.line for place in (finding.location, *finding.related)}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_one_finding_on_its_lines(sanitized, name):
    kind, *code = FAULTS[name]
    result, marked = sanitized(*code)
    assert [(each.kind, lines(each)) for each in result.findings] == [(kind, marked)], result


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_kernel_passes_without_a_note(sanitized, name):
    result, _ = sanitized(*([CORRECT[name]] if isinstance(CORRECT[name], str) else CORRECT[name]))
    assert (result.status, result.findings, result.notes) == ("pass", [], [])


def test_an_index_is_named_with_its_array_and_length(sanitized):
    (finding,) = sanitized("if t == 0 { r = grid[1][i32(t) - 1]; }")[0].findings
    assert "reads shared `grid[…][-1]`" in finding.message and "it has 8 elements" in finding.message


def test_the_wrong_barrier_is_answered_with_the_right_one(sanitized):
    (finding,) = sanitized(FAULTS["the barrier for buffers"][1])[0].findings
    assert "workgroupBarrier()" in finding.message and "storageBarrier" not in finding.message


def test_a_gpu_is_not_given_a_barrier_that_may_hang_it(sanitized, runner, monkeypatch):
    monkeypatch.setattr(runner.device, "info", replace(runner.device.info, kind="discrete"))
    result, marked = sanitized(FAULTS["a barrier that some miss"][1])
    assert [(each.kind, lines(each)) for each in result.findings] == [("divergent_barrier", marked)]
    assert "can hang a GPU" in result.notes[0].message


def test_a_non_uniform_barrier_claims_only_what_is_known(sanitized):
    (seen,) = sanitized(FAULTS["a barrier that some miss"][1])[0].findings
    (unseen,) = sanitized(FAULTS["a barrier that browsers reject"][1])[0].findings
    assert "10 reach it" in seen.message and "Browsers reject" in seen.message
    assert "may not all reach" in unseen.message and "Browsers reject" in unseen.message


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("cells[0].v = vec3(7); //!", "race", "The value is the same"),
        ("if t < 3 { cells[0].v[t] = t; } //!", "race", "rewrite the whole vector"),
        ("if t == 0 { atomicStore(&count, 99); } atomicAdd(&count, 1); //!", "race", "If that is not meant"),
        (
            "if t == 0 { atomicStore(&count, 0); } r = atomicAdd(&count, 1); //!",
            "race",
            "If that is not meant",
        ),
        ("r += u32(f32(t) < -3.4028235e+38); //!", "unportable", "beyond f32"),
    ],
)
def test_what_is_harmless_here_is_a_note(sanitized, body, kind, words):
    result, marked = sanitized(body)
    assert (result.status, [(each.kind, lines(each)) for each in result.notes]) == ("pass", [(kind, marked)])
    assert words in result.notes[0].message


def test_halves_are_traced_apart(sanitized, runner):
    if "fp16" not in runner.device.info.features:
        pytest.skip("the device lacks fp16")
    halves = {"functions": "var<workgroup> halves: array<f16, 64>;", "enable": "enable f16;"}
    assert sanitized("halves[t] = f16(t); r += u32(halves[t]);", **halves)[0].status == "pass"
    result, marked = sanitized("halves[t / 2] = f16(t); //!", **halves)
    assert [(each.kind, lines(each)) for each in result.findings] == [("race", marked)]


def test_an_odd_number_of_halves_ends_exactly_unless_the_shader_asks(folder, case, runner):
    if "fp16" not in runner.device.info.features:
        pytest.skip("the device lacks fp16")
    odd = folder / "odd.py"
    odd.write_text(
        WORKLOAD.replace("np.arange(128, dtype=np.uint32)", "np.ones(127, np.float16)").replace(
            "y, x)", "y, 1)"
        )
    )
    for guard, expected in (("128", ["out_of_bounds"]), ("127", []), ("arrayLength(&x)", [])):
        text = SHADER.format(enable="enable f16;", functions="", body=f"if i < {guard} {{ r = u32(x[i]); }}")
        (folder / "k.wgsl").write_text(
            text.replace("x: array<u32>", "x: array<f16>").replace("r = x[i]", "r = 0u")
        )
        result = attempt(runner, replace(case, workload=replace(case.workload, file=str(odd)))).result
        assert (result.status == "pass", [each.kind for each in result.findings]) == (not expected, expected)


def test_a_subgroup_barrier_orders_only_its_subgroup(sanitized, runner):
    if "subgroups" not in runner.device.info.features:
        pytest.skip("the device lacks subgroups")
    assert sanitized("tile[t] = t; subgroupBarrier(); r = tile[t ^ 1];")[0].status == "pass"
    (finding,) = sanitized("tile[t] = t; subgroupBarrier(); r = tile[63 - t];")[0].findings
    assert finding.kind == "race"


def test_two_variables_of_one_buffer_race(sanitized, folder, case, runner):
    aliased = folder / "aliased.py"
    aliased.write_text(WORKLOAD.replace("x, tmp, y, groups", "x, y, y, groups"))
    _, marked = sanitized("r = tmp[i ^ 1]; //!")
    (finding,) = attempt(
        runner, replace(case, workload=replace(case.workload, file=str(aliased)))
    ).result.findings
    assert (finding.kind, lines(finding)) == ("race", {*marked, max(marked) + 1})


def test_what_cannot_be_instrumented_is_not_checked(sanitized):
    deep, _ = sanitized(f"r = {'(' * 70}r{')' * 70};")
    with runner_on(with_limits(require_api("webgpu"), max_buffers=3)) as lesser:
        full, _ = sanitized("", runner=lesser)
    for result, words in ((deep, "nested more than"), (full, "uses all 3 storage buffers")):
        assert result.status == "skip" and not result.findings
        assert [note.kind for note in result.notes if words in note.message] == ["not_checked"]
