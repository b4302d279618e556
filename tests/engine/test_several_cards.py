"""A machine with several cards and APIs. CPU drivers are described as cards, since it takes no more."""

import time
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from gpuwatch.engine.planning.lanes import lanes
from gpuwatch.worker.across_cards import references
from tests.project import STANDARD, kinds
from tests.support import require_api

LOGGED = """
import os, time

def slowly(x, factor=2):
    with open("calls", "a") as log:
        print(os.getpid(), file=log)
    time.sleep(0.02)
    return factor * x
"""


@pytest.fixture
def two_apis(project):
    require_api("vulkan")
    project.kernel(api="vulkan")

    def plan(expect, declared="sizes=[100]", quick=True, **options):
        body = STANDARD.replace("KERNEL", "gw.Kernel('k.cl', 'k.comp')") + expect
        project.workload(body, declared, top=LOGGED)
        made = project.plan(quick=quick, **options)
        made.devices = [
            next(each for each in made.devices if each.api == api) for api in ("vulkan", "opencl")
        ]
        made.jobs = [job for job in made.jobs if job.device in {each.id for each in made.devices}]
        return made

    return plan


def as_cards(plan, *slots):
    plan.devices = [
        replace(each, kind="discrete", uuid=f"{slot:032x}", pci=None)
        for each, slot in zip(plan.devices, slots, strict=True)
    ]
    return plan


def calls(project):
    made = (project.folder / "calls").read_text().split()
    (project.folder / "calls").unlink()
    return made


def test_a_reference_is_computed_once_and_its_time_is_reported_for_all(project, two_apis):
    run = project.engine.run(two_apis("case.expect(y, lambda x: slowly(x))"))
    assert run.ok and len(calls(project)) == 1
    assert [each.timings.reference >= 0.019 for each in run.cases] == [True, True]


def test_a_reference_that_was_quick_is_shared_where_it_is_slow(project, two_apis):
    expect, declared = (
        "case.expect(y, lambda x: slowly(x) if SLOW else 2 * x)",
        "edges=[], patterns=['normal']",
    )
    larger = two_apis(expect.replace("SLOW", "n > 9"), f"sizes=[9, 99], seeds=[1], {declared}", quick=False)
    assert project.engine.run(larger).ok and len(calls(project)) == 1
    # The first slow call comes as a surprise to each device.
    later = expect.replace("SLOW", "case.seed > 1")
    assert project.engine.run(two_apis(later, f"sizes=[9], seeds=[1, 2, 3, 4], {declared}", quick=False)).ok
    assert len(calls(project)) <= 4


def test_the_folder_of_references_stays_within_its_room(tmp_path, monkeypatch):
    for name, size in (("_ROOM", 64_000), ("_EVICT_AFTER", 4000), ("_LEAST_CHARGE", 100)):
        monkeypatch.setattr(references, name, size)
    folder = references.ReferenceFolder(str(tmp_path))
    for number in range(200):
        folder.keep(tmp_path / f"{number}.pickle", references._timed(lambda: np.zeros(1000, np.uint8)))
    assert 60_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 70_000


def test_a_reference_that_depends_on_the_device_is_not_shared(project, two_apis):
    """The kernels double, so a borrowed answer would pass the one that is meant to triple."""
    for factor in ("factor", "(2 + (case.device.api == 'opencl'))"):
        known = "factor = 2 + (case.device.api == 'opencl')\n" * (factor == "factor")
        plan = as_cards(
            two_apis(f"{known}case.expect(y, lambda x: slowly(x, {factor}))", expect_gpus=1), 1, 1
        )
        assert [kinds(each.findings) for each in project.engine.run(plan).cases] == [set(), {"mismatch"}]


def test_a_reference_that_leaves_something_for_a_check_is_called_on_each(project, two_apis):
    expect = "seen = []\ncase.expect(y, lambda x: seen.append(x) or slowly(x))\n"
    run = project.engine.run(two_apis(expect + "case.check('sign', lambda y: y * seen[0] >= 0)"))
    assert run.ok and len(set(calls(project))) == 2


def test_apis_take_turns_where_cards_are_timed(two_apis):
    plan = two_apis("case.expect(y, lambda x: 2 * x)")
    assert list(map(len, lanes(as_cards(plan, 1, 1)))) == [1, 1]
    plan.devices.append(replace(plan.devices[0], id="vulkan:9", uuid="b" * 32))
    plan.jobs.append(replace(plan.jobs[0], device="vulkan:9"))
    assert list(map(len, lanes(plan))) == [2, 1]


def test_apis_share_a_cards_soak(project, two_apis):
    plan = as_cards(two_apis("case.expect(y, lambda x: 2 * x)", soak=1.5), 1, 1)
    order, began = [], time.monotonic()
    run = project.engine.run(plan, lambda event: order.append(getattr(event, "result", None)))
    seconds = [each.soak.seconds for each in run.cases]
    assert run.ok and len(seconds) == 2 and sum(seconds) < time.monotonic() - began
    turns = [device for device, _ in groupby(each.device for each in order if each)]
    assert turns[:2] == [each.id for each in plan.devices]
