"""`gpuwatch new ops.py::f`."""

import pytest

from tests.support import gpuwatch_here

OPS = """
import torch, triton

def scaled(x, weight, scale: float, *, out, unused=None):
    torch.mul(x.float() * weight, scale, out=(wide := x.new_empty(0, dtype=torch.float32)))
    out.copy_(wide)

def both(x):
    return -x, x.abs()

def halve_(x, by: float) -> None:
    x.mul_(by)

class Negated(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return -x

ops = Negated.apply

class Shifted(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("ones", torch.ones(width))

    def forward(self, case):
        return case + self.ones

@triton.jit
def kernel(x): pass
"""
REFERENCES = {
    "scaled": "x * weight / 2",
    "both": "(-x, x.abs())",
    "halve_": "x / 2",
    "Negated": "-x",
    "ops": "-x",
    "Shifted": "case_ + 1",
}


def test_each_kind_of_function_gets_a_workload_that_lacks_only_its_reference(project):
    project.write("src/ops.py", OPS)
    files = [f"{name}_workload.py" for name in REFERENCES]
    for name in REFERENCES:
        assert gpuwatch_here("new", f"src/ops.py::{name}").returncode == 0
    assert "write the reference" in project.run(files[0], quick=True).cases[0].findings[0].message

    for file, reference in zip(files, REFERENCES.values(), strict=True):
        lines = (project.folder / file).read_text().splitlines(keepends=True)
        text = "".join(line for line in lines if "raise NotImplementedError" not in line)
        project.write(file, text.replace(": ...", f": {reference}"))
    session = project.run(*files, quick=True)
    assert [(case.status, case.findings) for case in session.cases] == [("pass", [])] * len(files)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["ops.py"],
            "name a function, as in ops.py::NAME. Choose from: scaled, both, halve_, Negated, Shifted",
        ),
        (["ops.py::scald"], "Did you mean 'scaled'?"),
        (["ops.py::kernel"], "name the Python function that launches it"),
        (["ops.py::both", "-D", "N=1"], "only --output applies"),
        (["absent.py::f"], "does not exist"),
        (["my-ops.py::both"], "'my-ops' is no module's name"),
        (["broken.py::f"], "broken.py:1: "),
    ],
)
def test_what_cannot_be_called_is_refused_and_nothing_is_written(project, arguments, words):
    for name, text in (("ops.py", OPS), ("my-ops.py", OPS), ("broken.py", "def f(:")):
        project.write(name, text)
    done = gpuwatch_here("new", *arguments)

    assert done.returncode == 2
    assert words in " ".join(done.stderr.split())
    assert not list(project.folder.glob("*_workload.py"))
