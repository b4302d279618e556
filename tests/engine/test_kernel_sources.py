"""Each way of keeping a kernel: it passes, and its faults are found at the line where the user wrote them."""

import shutil
import threading
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

import pytest

from gpuwatch.engine.events import ignore
from tests.project import HEADER, kinds
from tests.support import require_api, require_program


class Kept(NamedTuple):
    """A kernel that doubles `x` through shared memory. `file` holds the lines that faults are planted in."""

    kernel: str
    file: str
    files: dict


def body(barrier, index="l"):
    fill = f"tile[63 - {index}] = 2.0f * x[min(i ^ 63, n - 1)];"
    return f"{fill}\n{barrier};\nif (i < n) {{ y[i] = tile[{index}]; }}\n"


CL_BARRIER, HLSL_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE)", "GroupMemoryBarrierWithGroupSync()"
CL_HEAD = """kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void k(global const REAL *x, global REAL *y, int n) {
local REAL tile[64];
int i = get_global_id(0), l = get_local_id(0);
__builtin_assume(n > 0);
"""
GLSL_HEAD = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform P { int n; };
shared float tile[64];
"""
GLSL_MAIN = f"""void main() {{
int i = int(gl_GlobalInvocationID.x), l = int(gl_LocalInvocationID.x);
{body("barrier()")}}}"""
WGSL_HEAD = """@group(0) @binding(0) var<storage> x: array<REAL>;
@group(0) @binding(1) var<storage, read_write> y: array<REAL>;
@group(0) @binding(2) var<uniform> n: i32;
var<workgroup> tile: array<REAL, WIDTH>;
"""
WGSL_MAIN = """#include "bindings.tmpl"
@compute @workgroup_size(WIDTH)
fn main(@builtin(global_invocation_id) id: vec3u) {
let i = i32(id.x);
#if WIDTH == 64 && !defined(ABSENT)
#include "body.tmpl"
#else
#error only 64 will do
#endif
}"""
HLSL_HEAD = """StructuredBuffer<float> x : register(t0);
RWStructuredBuffer<float> y : register(u0);
cbuffer Sizes : register(b0) { int n; };
"""
HLSL_WORK = f"groupshared float tile[64];\nvoid work(int i, int l) {{\n{body(HLSL_BARRIER)}}}\n"
HLSL_MAIN = "[numthreads(64, 1, 1)] void run(uint3 id : SV_DispatchThreadID) { work(id.x, id.x & 63); }"
KEPT = {
    "parts": Kept(
        'gw.Kernel(parts=["real.h", "head.opencl", "body.inc", "end.inc"])',
        "body.inc",
        {
            "real.h": "// No newline ends this part.\n#define REAL float",
            "head.opencl": f'// As C++ includes it.\nR"(\n{CL_HEAD})"\n',
            "body.inc": body(CL_BARRIER),
            "end.inc": "}",
        },
    ),
    "preprocess": Kept(
        'gw.Kernel("k.in", language="opencl", '
        'preprocess=lambda t: "\\n\\ntypedef float REAL;\\n" + t.replace("//drop\\n", "").replace("$", ""))',
        "k.in",
        {"k.in": f"//drop\n{CL_HEAD}{body(CL_BARRIER, '$l')}}}"},
    ),
    "source": Kept(
        'gw.Kernel(source=open("k.txt").read().replace("REAL", "float"), language="opencl")',
        "k.txt",
        {"k.txt": f"{CL_HEAD}{body(CL_BARRIER)}}}"},
    ),
    "godot": Kept(
        'gw.Kernel(parts=["head.glsl", "main.glsl"])',
        "main.glsl",
        {
            "head.glsl": f'#[versions]\nplain = "";\n\n#[compute]\n{GLSL_HEAD}#VERSION_DEFINES\n',
            "main.glsl": GLSL_MAIN,
        },
    ),
    "wgsl": Kept(
        'gw.Kernel("k.wgsl", defines={"WIDTH": 64, "REAL": "f32"}, include="lib")',
        "lib/body.tmpl",
        {
            "k.wgsl": WGSL_MAIN,
            "bindings.tmpl": WGSL_HEAD,
            "lib/body.tmpl": f"#define LANE (i & (WIDTH - 1))\n{body('workgroupBarrier()', 'LANE')}",
        },
    ),
    "wesl": Kept(
        'gw.Kernel("k.wesl", defines={"REAL": "f32", "WIDTH": 64})',
        "work.wesl",
        {
            "k.wesl": "import package::work::work;\n@compute @workgroup_size(constants::WIDTH)\n"
            "fn main(@builtin(global_invocation_id) id: vec3u) { @if(WIDTH) work(i32(id.x), id.x & 63); }",
            "work.wesl": f"{WGSL_HEAD}fn work(i: i32, l: u32) {{\n{body('workgroupBarrier()')}}}",
        },
    ),
    "hlsl": Kept(
        '"k.hlsl"',
        "work.hlsli",
        {"k.hlsl": f'{HLSL_HEAD}#include "work.hlsli"\n{HLSL_MAIN}', "work.hlsli": HLSL_WORK},
    ),
    "slang": Kept(
        '"k.slang"',
        "lib/the-work.slang",
        {"k.slang": f"import lib.the_work;\n{HLSL_MAIN}", "lib/the-work.slang": HLSL_HEAD + HLSL_WORK},
    ),
    "cuda": Kept(
        'gw.Kernel(parts=["head.cuh", "body.inc"])',
        "body.inc",
        {
            "head.cuh": "#include <iostream>\n#ifdef __CUDACC_RTC__\n#error this is for nvcc\n#endif\n"
            "__global__ void k(const float *x, float *y, int n) {\n__shared__ float tile[64];\n"
            "int i = blockIdx.x * 64 + threadIdx.x, l = threadIdx.x;\n",
            "body.inc": body("__syncthreads()") + "}",
        },
    ),
}
API = {"vulkan": ("godot", "hlsl", "slang"), "webgpu": ("wgsl", "wesl"), "cuda": ("cuda",)}
WORKLOAD = """
@gw.workload(sizes=[128])
def w(case):
    n = case.size
    x, y = case.input("x", case.draw(n)), case.output("y", n)
    case.launch(KERNEL, x, y, n, threads=n, local=64)
    case.expect(y, lambda x: 2 * x)
"""


def each_of(names):
    params = [pytest.param(name, marks=[pytest.mark.gpu] * (name == "cuda")) for name in names]
    return pytest.mark.parametrize("kept", params, indirect=True)


@pytest.fixture
def kept(request, project):
    require_api(next((api for api, names in API.items() if request.param in names), "opencl"))
    if request.param == "cuda" and not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    if request.param == "slang" and not (find_spec("slangtorch") or shutil.which("slangc")):
        pytest.skip("slangc is not installed")
    kept = KEPT[request.param]
    for name, text in kept.files.items():
        project.write(name, text)
    project.write("w.py", HEADER + WORKLOAD.replace("KERNEL", kept.kernel))
    return kept


def plant(project, kept, old, new):
    """Return the place of the change, as a finding names it."""
    text = kept.files[kept.file]
    project.write(kept.file, text.replace(old, new))
    return "<source>" if "source=" in kept.kernel else kept.file, text[: text.index(old)].count("\n") + 1


@each_of(KEPT)
def test_a_fault_is_caught_after_a_save_and_an_error_is_at_its_line(project, kept):
    plan = project.plan(quick=True)
    session = project.engine.run(plan, ignore)
    assert [(case.status, case.findings) for case in session.cases] == [("pass", [])]

    plant(project, kept, "2.0f", "2.01f")
    (timer := threading.Timer(30, (expired := threading.Event()).set)).start()
    affected = project.engine.await_change(plan, session, expired, ignore)
    timer.cancel()
    assert kinds(project.engine.run(affected, ignore).cases[0].findings) == {"mismatch"}

    place = plant(project, kept, "n - 1", "absent - 1")
    finding = project.case().findings[0]
    assert (finding.kind, finding.location.file, finding.location.line) == ("compile", *place)
    assert finding.location.text[finding.location.column - 1 :].startswith("absent")
    assert "gpuwatch_" not in finding.log and "gpuwatch-" not in finding.log


@each_of(name for name in KEPT if name not in ("source", "preprocess"))  # Oclgrind is slow.
def test_a_race_is_found_at_its_lines(project, kept):
    require_program("oclgrind", "oclgrind")

    def sanitized():
        plan = project.plan(sanitize=True, quick=True)
        (case,) = project.engine.run(
            replace(plan, jobs=[job for job in plan.jobs if job.case.sanitize])
        ).cases
        return case

    clean = sanitized()
    assert (clean.status, clean.findings) == ("pass", [])
    barrier = next(line for line in kept.files[kept.file].split("\n") if line.endswith(("();", "FENCE);")))
    file, line = plant(project, kept, barrier, "")
    race = next(each for each in sanitized().findings if each.kind == "race")
    assert {(each.file, each.line) for each in (race.location, *race.related)} == {
        (file, line - 1),
        (file, line + 1),
    }
    assert "tile" in race.message
