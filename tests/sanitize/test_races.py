"""The same faults in every language: none is found in a correct kernel, and each is named by its line."""

import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from tests.project import kinds
from tests.support import require_api, require_program
from tests.test_faults import on_api, plant

RACES = Path(__file__).parent.parent / "races"


def sanitized(project, names, api):
    """Run each workload's one quick sanitized case."""
    plan = project.plan(
        *(f"workloads.py::{name}" for name in names), devices=(api,), sanitize=True, quick=True
    )
    session = project.engine.run(replace(plan, jobs=[job for job in plan.jobs if job.case.sanitize]))
    return {case.workload: case for case in session.cases}


def test_no_false_alarm_and_every_fault_named_by_its_line(project, api):
    if api == "opencl":
        require_program("oclgrind", "oclgrind")
    shutil.copytree(RACES, project.folder, dirs_exist_ok=True)
    table = tomllib.loads((RACES / "faults.toml").read_text())
    ending = {"vulkan": "_glsl", "opencl": "_cl", "webgpu": "_wgsl", "cuda": "_cu"}[api]
    names = on_api(project, [name for name in table if name.endswith(ending)], api)
    clean = sanitized(project, names, api)
    if api == "cuda" and "compute-sanitizer is not installed" in clean["tree_cu"].reason:
        pytest.skip(clean["tree_cu"].reason)
    assert {name: (case.status, case.findings, case.reason) for name, case in clean.items()} == dict.fromkeys(
        names, ("pass", [], "")
    )

    faults = {name: table[name] for name in names if "bad" in table[name] and not table[name].get("open")}
    if api == "cuda" and "before 2025.4" in clean["stale_cu"].notes[-1].message:
        del faults["stale_cu"]
    for fault in faults.values():
        plant(project, fault)
    planted = sanitized(project, faults, api)
    for name, fault in faults.items():
        places = [each.location for each in planted[name].findings if each.kind in fault["findings"]]
        assert {(each.file, each.line) for each in places} & {
            (fault["file"], line) for line in fault["line"]
        }, name


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("stray_in", "found"), [(-1, set()), (300, {"out_of_bounds"}), (499, {"out_of_bounds"})]
)
def test_one_stray_read_among_many_repeats_of_a_cuda_kernel(project, stray_in, found):
    require_api("cuda")
    project.kernel("if (i < n) y[i % 64] = 2 * x[i];", "cuda")
    project.workload(
        f"""
        x, y = case.input("x", np.ones(64, "f4")), case.output("y", 64)
        for launch in range(500):
            case.launch(KERNEL, x, y, 64 + (launch == {stray_in}), threads=128, local=128)
        case.expect(y, lambda x: 2 * x)
        """
    )
    plan = project.plan(sanitize=True, quick=True)
    (case,) = project.engine.run(replace(plan, jobs=[job for job in plan.jobs if job.case.sanitize])).cases

    assert (case.status, kinds(case.findings)) == ("fail" if found else "pass", found), case.reason
