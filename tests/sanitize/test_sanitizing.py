"""Sanitized cases in a run: how they are planned, reported and repeated, and what a failing tool costs."""

import sys
from dataclasses import replace

import pytest

from gpuwatch.engine import sanitizing
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.options import RunOptions
from gpuwatch.model.findings import Finding
from gpuwatch.report.exports import junit, markdown, page
from gpuwatch.report.lines import plain_text
from gpuwatch.report.summary import Summary
from gpuwatch.report.text import summary_lines
from gpuwatch.sanitize.tools.device import ToolDevice, ToolHung, ToolLost
from gpuwatch.worker.protocol import Cost, Outcome
from gpuwatch.worker.results import blank_result, error_result
from gpuwatch.worker.survey.requirements import stand_in
from gpuwatch.workloads.spec import CaseSpec, WorkloadSpec
from tests.project import DOUBLING, STANDARD
from tests.support import require_api, require_program

SHARED = """local float s[64];
s[t] = i < n ? x[i] : 0;
BARRIER
if (i < n) y[i] = 2 * s[t] + OTHER;"""
SQUARE = """
n = case.size
x, y = case.input("x", case.draw((n, n))), case.output("y", (n, n))
case.launch(KERNEL, x, y, n * n, threads=n * n)
case.expect(y, lambda x: 2 * x)
"""


def shared_kernel(project, *, barrier, other="0 * s[t ^ 1]"):
    require_program("oclgrind", "oclgrind")
    body = SHARED.replace("BARRIER", "barrier(CLK_LOCAL_MEM_FENCE);" if barrier else "").replace(
        "OTHER", other
    )
    project.kernel(f"int t = get_local_id(0);\n{body}")
    project.workload(options="sizes=[200], seeds=[1], patterns=['normal'], edges=[40]")


def planned(project, **options):
    return [job.case for job in project.plan(sanitize=True, **options).jobs if job.case.sanitize]


@pytest.mark.parametrize(
    ("body", "declared", "given", "sizes"),
    [
        (DOUBLING, "sizes=[100_000]", {}, [37, 199, 1024, 4099]),
        (DOUBLING, "sizes=[1000], multiple_of=8", {}, [40, 200, 1000]),
        (DOUBLING, "sizes=[512], edges=[16, 128]", {}, [16, 128, 512]),
        (SQUARE, "sizes=[256]", {}, [32, 37]),
        (DOUBLING, "sizes=[100_000]", {"sizes": (70,)}, [70]),
        (DOUBLING, "sizes=[100_000]", {"quick": True}, [199]),
    ],
)
def test_the_sizes_are_few_small_and_within_the_domain(project, body, declared, given, sizes):
    project.workload(body, declared)
    assert [case.size for case in planned(project, **given)] == sizes


def test_every_setting_and_dimension_gets_its_turn(project):
    body = DOUBLING.replace("case.size", "case.dims['m'] * case.dims['k']")
    project.workload(body, "dims={'m': [512], 'k': [512]}, params={'p': list(range(6))}")
    cases = planned(project)
    assert {case.params["p"] for case in cases} == set(range(6))
    shapes = [tuple(case.dims.values()) for case in cases if case.params["p"] == 0]
    assert shapes == [(37, 41), (199, 17), (19, 199), (32, 48)]
    assert {tuple(case.dims.values()) for case in planned(project, dims={"k": (5,)})} == {(37, 5)}


def test_a_run_says_once_what_it_did_not_sanitize_and_rerun_can_add_that(project):
    shared_kernel(project, barrier=True)
    session = project.run()
    assert plain_text(summary_lines(session)).count("add --sanitize") == 1
    shard = replace(session, options={**session.options, "sanitize": True})  # With no sanitized case.
    assert "--sanitize" not in plain_text(summary_lines(shard))
    again = project.engine.run(
        project.engine.replan(session, session.cases, RunOptions(sanitize=True, sessions=None))
    )
    assert [(case.size, case.status) for case in again.cases if case.sanitize] == [
        (40, "pass"),
        (200, "pass"),
    ]
    assert len(again.cases) == len(session.cases) + 2
    assert "--sanitize" not in plain_text(summary_lines(again))

    project.kernel()
    assert "--sanitize" not in plain_text(summary_lines(project.run()))


def test_a_race_is_told_once_leads_the_report_and_reads_the_same_everywhere(project):
    shared_kernel(project, barrier=False, other="s[t ^ 1]")
    session = project.run(sanitize=True, shrink=3)
    racy = [case for case in session.cases if case.sanitize]
    assert [(case.status, case.shrunk) for case in racy] == [("fail", None)] * 2
    assert "writes shared `s[" in racy[0].findings[0].message
    text = plain_text(summary_lines(session))
    assert text.count("race: k.cl:5:") == 1
    assert text.index("race: k.cl") < text.index("likely cause of the wrong results in 2") < text.index("'y'")
    assert racy[0].repeat.endswith("--size 40 --seed 1 --pattern normal --sanitize")
    others = [case if case.sanitize else replace(case, params={"variant": 2}) for case in session.cases]
    assert "likely cause" not in plain_text(summary_lines(replace(session, cases=others)))
    for rendered in (text, *("".join(each.render(Summary(session))) for each in (markdown, page, junit))):
        assert racy[0].findings[0].message in rendered
        assert "s[t] = i" in rendered
        assert "y[i] = 2 * s[t] + s[t ^ 1];" in rendered

    shared_kernel(project, barrier=True)
    mended = project.engine.run(project.engine.resume(session, RunOptions(sessions=None), keep=False))
    assert (mended.status, sum(case.sanitize for case in mended.cases)) == ("pass", 2)


def test_a_missing_tool_leaves_the_run_incomplete_with_the_remedy(project, monkeypatch):
    project.workload(STANDARD + "case.expect(y, lambda x: 2 * x)")
    monkeypatch.setenv("GPUWATCH_OCLGRIND", "absent.so")
    with Engine() as engine:
        session = replace(project, engine=engine).run(sanitize=True, quick=True)
    ordinary, sanitized = session.cases
    assert (session.status, ordinary.status, sanitized.state) == ("incomplete", "pass", "not_run")
    assert sanitized.notes == [
        Finding("not_checked", "Not sanitized: GPUWATCH_OCLGRIND names absent.so, which is no file.")
    ]


def test_the_verdict_says_when_only_some_kernels_could_be_sanitized(project, monkeypatch):
    require_api("webgpu")
    project.workload()
    project.kernel(api="webgpu")
    project.workload(name="shader")
    monkeypatch.setenv("GPUWATCH_OCLGRIND", "absent.so")
    with Engine() as engine:
        session = replace(project, engine=engine).run("w.py", "shader.py", sanitize=True, quick=True)
    assert session.ok and str(list(summary_lines(session))[-1]).endswith("some could not be sanitized")


def test_a_broken_tool_is_not_blamed_on_the_kernel(project, monkeypatch):
    project.workload(STANDARD + "case.expect(y, lambda x: 2 * x)")
    project.write("broken.so", "no library")
    monkeypatch.setenv("GPUWATCH_OCLGRIND", "broken.so")
    with Engine() as engine:
        session = replace(project, engine=engine).run(sanitize=True, quick=True)
    assert session.status == "incomplete"
    assert session.cases[-1].reason.endswith("broken.so; install Oclgrind again")


@pytest.mark.parametrize(
    ("script", "error", "words"),
    [
        ("print('out of luck')", ToolLost, r"crashed \(out of luck\)"),
        ("import time; time.sleep(60)", ToolHung, "no answer"),
    ],
)
def test_a_tool_that_dies_or_hangs_is_ended_and_named(script, error, words):
    tool = ToolDevice("The tool", stand_in("opencl"), list, [sys.executable, "-S", "-c", script])
    with pytest.raises(error, match=words):
        tool.wait_until(lambda output: False, 0.1 if error is ToolHung else 60)
    assert not tool.alive


def scheduled(answer):
    """Return the results of four sizes whose worker gives these answers."""
    device, results = stand_in("opencl"), []
    cases = [
        CaseSpec(WorkloadSpec("w"), size, 1, "normal", {}, sanitize=True) for size in (37, 199, 1024, 4099)
    ]
    sanitizing.sanitize_cases(
        device, cases, lambda case, _: answer(case, device), lambda _, outcome: results.append(outcome.result)
    )
    return results


@pytest.mark.parametrize(("power", "passed"), [(1, 4), (2, 2), (3, 1)])
def test_larger_sizes_are_skipped_where_the_smaller_predict_a_long_wait(power, passed):
    def answer(case, device):
        return Outcome(
            replace(blank_result(case, device), status="pass"), cost=Cost(1e-4 * case.size**power, 1)
        )

    assert [result.status for result in scheduled(answer)] == ["pass"] * passed + ["skip"] * (4 - passed)


def test_a_lost_worker_is_neither_a_pass_nor_a_failure():
    def answer(case, device):
        return Outcome(error_result(case, device, Finding("timeout", "No answer.")), device_lost=True)

    results = scheduled(answer)
    assert [(result.status, result.findings) for result in results] == [("skip", [])] * 4
    assert results[0].notes == [Finding("not_checked", "Not sanitized: No answer.")]
    assert [result.state for result in sanitizing.unmet(results, [])] == ["not_run"]
    assert not sanitizing.unmet(results, [replace(results[0], status="pass")])
