"""Remake docs/screenshot.svg from a real run on this machine's devices: python scripts/screenshot.py"""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from gpuwatch.engine.options import RunOptions
from gpuwatch.tui.app import Gpuwatch

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "docs" / "screenshot.svg"
SIZE = (184, 44)
TARGETS = ("kernels.py", "swish.py", "circuit_rate", "circuit_lif", "linucb_update", "softmax")

# Users' kernels with common faults, so that the picture has something to explain.
FILES = {
    "kernels.py": """
import numpy as np
import gpuwatch as gw

@gw.workload(sizes=[4, 8, 16, 24, 32, 48, 64, 100, 200, 400, 1000], edges=[], patterns=["normal"])
def blur(case):
    image = case.input("image", case.draw((12, case.size)))
    out = case.output("out", (12, case.size))
    kernel = gw.Kernel("blur.cl", "blur.wgsl")
    case.launch(kernel, image, out, case.size, threads=(case.size, 12), local=(32, 1))

    def reference(image):
        padded = np.pad(image, ((0, 0), (1, 1)), mode="edge")
        return (padded[:, :-2] + image + padded[:, 2:]) / 3

    case.expect(out, reference, accumulations=3)

@gw.workload(sizes=[4096], patterns=["normal", "large"])
def relu(case):
    x, y = case.input("x", case.draw(case.size)), case.output("y", case.size)
    case.launch("relu.cl", x, y, case.size, threads=case.size)
    case.expect(y, lambda x: np.maximum(x, 0))
""",
    "blur.cl": """
kernel void blur(global const float* image, global float* out, int width) {
    local float tile[32];
    int x = get_global_id(0), row = get_global_id(1) * width, l = get_local_id(0);
    tile[l] = image[row + min(x, width - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);
    // The tile has no halo, so its edges miss their neighbours.
    if (x < width) out[row + x] = (tile[max(l - 1, 0)] + tile[l] + tile[min(l + 1, 31)]) / 3;
}
""",
    "blur.wgsl": """
@group(0) @binding(0) var<storage> image: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> width: i32;
@compute @workgroup_size(32) fn blur(@builtin(global_invocation_id) id: vec3u) {
    let x = i32(id.x);
    let row = i32(id.y) * width;
    if (x >= width) { return; }
    out[row + x] = (image[row + max(x - 1, 0)] + image[row + x] + image[row + min(x + 1, width - 1)]) / 3;
}
""",
    "relu.cl": """
kernel void relu(global const float* x, global float* y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = fmax(x[i], 0.0f);  // fmax drops a NaN.
}
""",
}


async def picture() -> str:
    app = Gpuwatch(RunOptions(targets=TARGETS))
    try:
        async with app.run_test(size=SIZE) as pilot, asyncio.timeout(600):
            await pilot.press("r")
            while not (run := app.controller.board.run) or run.live:
                await pilot.pause(0.2)
            await pilot.pause(1)
            return app.export_screenshot()
    finally:
        app.controller.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["GPUWATCH_STATE"] = folder
        os.environ.pop("NO_COLOR", None)
        shutil.copytree(ROOT / "examples" / "broken", ".", dirs_exist_ok=True)
        for name, text in FILES.items():
            Path(name).write_text(text)
        svg = asyncio.run(picture())
    # An image in a README cannot fetch a web font.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")
    svg = svg.replace("<text ", '<text xml:space="preserve" ')  # Some viewers would drop leading spaces.
    TARGET.write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
