"""Workloads around one function, `f`, which takes `x` and returns `y`."""

import textwrap

IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n"
CALL = """
x = case.input("x", case.draw({shape}, {dtype}))
y = case.output("y", x.shape, {result})
case.call({call}, returns=y{arrays})
case.expect(y, lambda x: {reference})
"""
DOUBLE = """
@triton.jit
def kernel(x, y, n):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)

def f(x):
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    kernel[(triton.cdiv(x.numel(), 64),)](x, y, x.numel())
    return y
"""
ONE = "sizes=[100], edges=[], seeds=[1], patterns=['normal']"


def workload(project, ops, options=ONE, *, reference="2 * x", shape="case.size", dtype="float32", **more):
    project.write("ops.py", IMPORTS + textwrap.dedent(ops))
    arrays = f", arrays={more['arrays']!r}" if "arrays" in more else ""
    types = {"dtype": repr(dtype), "result": repr(more.get("result", dtype))}
    call = more.get("call", "ops.f, x")
    body = CALL.format(shape=shape, call=call, reference=reference, arrays=arrays, **types)
    project.workload(body, options, top="import ops")


def line_of(project, text):
    lines = (project.folder / "ops.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
