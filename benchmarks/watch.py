"""From saving a small kernel to its first new verdict in the TUI, beside the compiler's own time.

Usage: python benchmarks/watch.py [API ...]
"""

import contextlib
import random
import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path

from terminal import terminal

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.options import RunOptions
from tests.in_process import runner_on

SAVES = 9
ALLOWED_MS = 100

KERNELS = {
    "vulkan": (
        "k.comp",
        """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform P { uint n; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < n && n != NONCEu) y[i] = FACTOR * x[i]; }""",
    ),
    "opencl": (
        "k.cl",
        """kernel void k(global float *x, global float *y, int n) {
    int i = get_global_id(0); if (i < n && n != NONCE) y[i] = FACTORf * x[i]; }""",
    ),
    "webgpu": (
        "k.wgsl",
        """@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < n && n != NONCE) { y[id.x] = FACTOR * x[id.x]; } }""",
    ),
}
WORKLOAD = """import gpuwatch as gw
@gw.workload(sizes=[4096])
def double(case):
    x, y = case.input("x", case.draw(case.size)), case.output("y", case.size)
    case.launch("KERNEL", x, y, case.size, threads=case.size)
    case.expect(y, lambda x: 2 * x)
"""


def save(api: str, factor: str, folder: Path) -> None:
    """Every text is new, so no compiler's cache has seen it."""
    name, template = KERNELS[api]
    nonce = str(10**6 + secrets.randbelow(10**9))  # Recording a case seeds `random`.
    (folder / name).write_text(template.replace("FACTOR", factor).replace("NONCE", nonce))


@contextlib.contextmanager
def project(api: str):
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "w.py").write_text(WORKLOAD.replace("KERNEL", KERNELS[api][0]))
        save(api, "2.0", Path(name))
        yield Path(name)


@contextlib.contextmanager
def compiler(api: str):
    """Yield what times it: building a kernel, and its first launch, for which CPU drivers generate code."""
    spent = []

    def timed(function):
        def call(*arguments):
            began = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - began)
            return result

        return call

    def once() -> float:
        save(api, "2.0", folder)
        spent.clear()
        runner.begin(plan.begin().settings, None)
        assert runner.run(plan.jobs[0].case, keep_arrays=False).result.status == "pass"
        return sum(spent) * 1e3

    with project(api) as folder, contextlib.chdir(folder):
        with Engine() as engine:
            plan = engine.plan(RunOptions(targets=("w.py",), devices=(api,)))
        with runner_on(plan.devices[0]) as runner:
            device = runner.device
            device.warm_up()
            device.compile, device.submit_first = timed(device.compile), timed(device.submit_first)
            once()
            yield once


def saves(api: str):
    """Break and mend the kernel in turn. Yield the columns of the report for each save.

    A shared machine's speed drifts by more than is at stake, so the compiler is timed after each save.
    """
    arguments = ["-m", "gpuwatch", "w.py", "--watch", "--device", api]
    with compiler(api) as compiling, project(api) as folder, terminal(arguments, 200, 50, folder) as screen:
        screen.until(" PASS  +WATCHING", 120)
        for number in range(SAVES):
            screen.rest(1.5 + random.random() / 10)  # A person edits for at least this long.
            save(api, "2.0" if number % 2 else "3.0", folder)
            began = time.perf_counter()
            screen.until("better|fixed" if number % 2 else "broke")
            first = (time.perf_counter() - began) * 1e3
            screen.until(r"[0-9] newly", 60)
            whole = (time.perf_counter() - began) * 1e3
            screen.rest(0.5)
            alone = compiling()  # Second, so that the save has the colder caches.
            yield alone, first, first - alone, whole


def main() -> None:
    print(f"Median of {SAVES} saves, ms{'compiler':>16}{'first verdict':>15}{'beyond':>8}{'all':>8}")
    for api in sys.argv[1:] or KERNELS:
        alone, first, beyond, whole = map(statistics.median, zip(*saves(api), strict=True))
        over = "  over" if beyond > ALLOWED_MS else ""
        print(f"{api:<25}{alone:12.0f}{first:15.0f}{beyond:8.0f}{whole:8.0f}{over}", flush=True)


if __name__ == "__main__":
    main()
