"""Workloads as pytest tests, in real pytest runs that find the plugin by its entry point."""

import shlex
import subprocess
import sys
import textwrap
import tomllib
from xml.etree import ElementTree

import pytest

from gpuwatch.cli.run import command
from gpuwatch.pytest_plugin import SWITCHES, VALUED
from tests.project import DOUBLE, ELEMENTWISE
from tests.support import ROOT, environment, gpuwatch, require_api

HELPER = """
import os
import gpuwatch as gw

small = gw.workload(sizes=[8], edges=[], seeds=[1], patterns=["normal"], probes="off")

def double(case, factor=2, reference=None):
    x, y = case.input("x", case.draw(case.size)), case.output("y", case.size)
    case.launch("k.cl", x, y, case.size, threads=case.size)
    case.expect(y, reference or (lambda x: factor * x))
    case.measure("worker", lambda: print(os.getpid(), file=open("workers.txt", "a"), flush=True))

class Shared:
    @small
    def test_inherited(self, case):
        double(case, self.factor)
"""
TESTS = """
import os
from unittest import mock
import numpy as np
import pytest
import gpuwatch as gw
from .helper import Shared, double, small

@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

@small
def test_right(case):
    double(case)

@small
def test_wrong(case):
    double(case, 3)

@mock.patch.dict(os.environ, FACTOR="3")
@small
def test_patched(case):
    double(case, int(os.environ.get("FACTOR", 2)))

@small
def not_a_test(case):
    double(case, 3)

@gw.workload(sizes=[8], edges=[], seeds=[1], patterns=["normal"], params={"factor": [2]})
def test_fragile(case):
    double(case, reference=lambda x: case.params["factor"] * x.clip(-20, 20))

@pytest.mark.skip(reason="above")
@small
def test_marked_above(case):
    double(case, 3)

@small
@pytest.mark.skipif(True, reason="below")
def test_marked_below(case):
    double(case, 3)

@pytest.mark.xfail(raises=AssertionError)
@small
def test_known_wrong(case):
    double(case, 3)

@small
@pytest.mark.xfail(strict=True)
def test_mended(case):
    double(case)

@gw.workload(sizes=[8, 9], edges=[], seeds=[1], patterns=["normal"], probes="off")
def test_skips_itself(case):
    (pytest.skip if case.size == 8 else pytest.xfail)("no such luck")

@gw.workload(sizes=[8, 9], edges=[], seeds=[1], patterns=["normal"], probes="off")
def test_incomplete(case):
    if case.size == 9:
        raise MemoryError
    double(case)

@pytest.mark.parametrize("n", [1, 2])
@small
def test_parametrized(case):
    double(case)

@small
def test_with_fixture(case, tmp_path):
    double(case)

class TestTwice(Shared):
    factor = 2

    @staticmethod
    @small
    def test_right(case):
        double(case)

class TestThrice(TestTwice):
    factor = 3

def test_ordinary():
    assert not gw.run(test_wrong, sessions=None).ok
"""
OUTCOMES = {
    "passed": "right fragile ordinary Twice.inherited Twice.right Thrice.right",
    "failure": "wrong patched mended incomplete parametrized with_fixture Thrice.inherited",
    "skipped": "marked_above marked_below known_wrong skips_itself",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_api("opencl")
    folder = tmp_path_factory.mktemp("plugin")
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]
    files = {
        "site/plugin-1.dist-info/METADATA": "Name: plugin\nVersion: 1\n",
        "site/plugin-1.dist-info/entry_points.txt": f"[pytest11]\ngpuwatch = {points['gpuwatch']}\n",
        "pytest.ini": "",
        "kernels/__init__.py": "",
        "kernels/k.cl": ELEMENTWISE["opencl"][1].replace("BODY", DOUBLE),
        "kernels/helper.py": HELPER,
        "kernels/test_all.py": TESTS,
        "test_plain.py": """
            import sys
            def test_little_is_imported(pytestconfig):
                assert pytestconfig.pluginmanager.has_plugin("gpuwatch")
                loaded = {name for name in sys.modules if name.startswith(("gpuwatch", "numpy", "click"))}
                assert loaded == {"gpuwatch", "gpuwatch.pytest_plugin"}
            """,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def run_pytest(folder, *arguments):
    others = ["-p", "no:hypothesispytest", "-p", "no:asyncio"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", *others, *arguments],
        cwd=folder,
        env=environment(PYTHONPATH=str(folder / "site"), PYTEST_ADDOPTS=""),
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.fixture(scope="module")
def whole_run(folder):
    done = run_pytest(folder, "kernels", "--junitxml=r.xml", "--gw-param", "factor=2", "--strict-markers")
    cases = ElementTree.parse(folder / "r.xml").iter("testcase")
    names = {f"{each.get('classname')}.{each.get('name')}": each for each in cases}
    short = {
        name.removeprefix("kernels.test_all.").replace("test_", "").removeprefix("Test"): each
        for name, each in names.items()
    }
    return done, short, set((folder / "workers.txt").read_text().split())


def test_each_workload_has_its_outcome_from_one_engine(whole_run, folder):
    done, cases, workers = whole_run
    found = {
        name: next((tag for tag in OUTCOMES if case.find(tag) is not None), "passed")
        for name, case in cases.items()
    }
    assert found == {name: outcome for outcome, names in OUTCOMES.items() for name in names.split()}, (
        done.stdout
    )
    assert done.returncode == 1
    assert len(workers) == 1
    assert not (folder / "sessions").exists()
    assert "no such luck" in cases["skips_itself"].find("skipped").get("message")
    assert "1 case did not run" in cases["incomplete"].find("failure").text
    assert "takes `case` alone" in cases["with_fixture"].find("failure").text
    assert "WorkloadWarning: fragile with" in done.stdout


def test_a_failure_has_the_diagnosis_and_a_command_that_repeats_it(whole_run, folder):
    text = whole_run[1]["Thrice.inherited"].find("failure").text
    assert "mismatch: 'y' is wrong" in text
    assert "Traceback" not in text
    (repeat,) = (line.partition("Repeat: ")[2] for line in text.splitlines() if "Repeat: " in line)
    again = gpuwatch(*shlex.split(repeat)[1:], "--sessions", "again", "--shrink", "0", cwd=folder)
    assert again.returncode == 1
    assert "mismatch: 'y' is wrong" in again.stdout


def test_the_last_failures_are_collected_without_running(whole_run, folder):
    listed = run_pytest(
        folder, "kernels", "--lf", "--collect-only", "-q", "-m", "gpuwatch", "-k", "wrong or Thrice"
    )
    assert [line.partition("::")[2] for line in listed.stdout.splitlines() if "::" in line] == [
        "test_wrong",
        "TestThrice::test_inherited",
    ]


def test_a_run_whose_workloads_skip_themselves_says_that_it_validated_nothing(folder):
    done = run_pytest(folder, "kernels", "-k", "skips_itself or marked")
    assert "3 skipped" in done.stdout
    assert "Nothing was validated" in done.stdout
    assert done.returncode == 0


def test_a_run_that_has_no_device_fails_under_xdist_too(folder, monkeypatch):
    (workdir := folder / "cuda_only").mkdir()
    (workdir / "k.cu").write_text("__global__ void k(float *y) { *y = 1; }")
    (workdir / "test_k.py").write_text(
        "import gpuwatch as gw\n"
        "@gw.workload(sizes=[1])\n"
        "def test_k(case):\n"
        "    case.launch('k.cu', y := case.output('y', 1), threads=1)\n"
        "    case.expect(y, [1])\n"
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = run_pytest(folder, "cuda_only", "-n", "1")
    assert "1 skipped" in done.stdout and "A device is missing" in done.stdout
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--gw-size=many", "Invalid value for '--gw-size'"), ("--gw-param=fator=2", "no selected workload has")],
)
def test_a_bad_option_passes_nothing(folder, flag, message):
    done = run_pytest(folder, "kernels", "-k", "fragile", flag)
    assert done.returncode
    assert message in done.stdout + done.stderr


def test_a_run_without_workloads_imports_next_to_nothing(folder):
    done = run_pytest(folder, "test_plain.py")
    assert done.returncode == 0, done.stdout


def test_each_flag_is_one_of_run():
    options = {flag: each for each in command.params for flag in each.opts}
    assert all(options[f"--{name}"].secondary_opts == [f"--no-{name}"] for name in SWITCHES)
    assert not any(options[f"--{name}"].is_flag for name in VALUED)
