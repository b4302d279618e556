import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.engine.options import RunOptions
from gpuwatch.errors import InputError
from gpuwatch.model.devices import Reading
from gpuwatch.model.findings import Finding
from gpuwatch.model.results import NO_DEVICE, Soak
from gpuwatch.tui import paint
from gpuwatch.tui.state import memory
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.choice import Choice
from gpuwatch.tui.table.outline import Outline, _sorted
from gpuwatch.tui.table.query import Filter, Query
from gpuwatch.tui.watch import monitor
from tests.tui.script import CPU, GPU, result, session_of, sweep


def listed(board, query):
    order = Outline(board, replace(query, flat=True))
    return [board.cases[order[position]] for position in range(len(order))]


def rerun(board, *cases, scope="cases"):
    board.begin(session := session_of(cases))
    for case in cases:
        board.add(case)
    board.finish(session, None, scope)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("softmax", 6),
        ("SOFT -opencl", 3),
        ("fail", 1),
        ("mismatch", 1),
        ("256", 4),
        ("size >= 1k", 4),
        ("budget>0.02 scan", 4),
        ("kernel>1ms", 4),
        ("kernel<100us", 4),
        ("out[i] (", 0),
        ("device=opencl:0", 6),
        ("device=vulkan workload=scan", 3),
        ("device!=opencl:0 verdict=fail,error", 1),
        ("-device=vulkan:0", 6),
        ("finding=mismatch layout=contiguous", 1),
        ("limit>5%", 5),
    ],
)
def test_filter(text, count):
    assert len(listed(Board.of(session_of(sweep()), None), Query(Filter.parse(text)))) == count


@pytest.mark.parametrize(
    ("text", "message"), [("budgt>1", "Did you mean 'budget'"), ("ulp>x", "needs a number")]
)
def test_a_bad_filter_says_why(text, message):
    with pytest.raises(InputError, match=message):
        Filter.parse(text)


@pytest.mark.parametrize(
    ("text", "kept"), [("k=3", [3]), ("k>3", [33, 100]), ("k!=33", [3, 100]), ("K=3,100", [3, 100])]
)
def test_a_dimension_is_matched_whole(text, kept):
    board = Board.of(session_of([result(dims={"k": k}, id=str(k)) for k in (3, 33, 100)]), None)
    assert [case.dims["k"] for case in listed(board, Query(Filter.parse(text, board.index.names)))] == kept


def test_a_filter_cannot_make_a_failing_group_look_better():
    board = Board.of(session_of(sweep()), None)
    outline = Outline(board, Query(Filter.parse("size=64")))
    group = outline.group_at(outline[0])
    assert (board.standing(group), outline.largest(group, "budget"), len(outline.rows_of(group))) == (
        "fail",
        2750,
        1,
    )


@pytest.mark.parametrize("stopped", [False, True])
def test_what_is_exported_has_the_verdict_on_screen(stopped):
    board = Board.of(session_of([result(), result(size=9, status="fail")], complete=not stopped), None)
    for case in (result(), result(size=9)):
        rerun(board, case)
        assert (board.on_screen().ok, len(board.on_screen().cases)) == (board.status == "pass", 2)
    assert board.status == ("incomplete" if stopped else "pass")


def test_params_and_dimensions_are_read_as_they_are_typed():
    options = Choice(dims="k=33, 1k m = 8", params="tile=(8, 8),(4, 4) mode=fast", timeout="2m").options(
        RunOptions()
    )
    assert (options.dims, options.timeout) == ({"k": (33, 1024), "m": (8,)}, 120)
    assert options.params == {"tile": ("(8, 8)", "(4, 4)"), "mode": ("fast",)}
    given = RunOptions(
        params={"text": ("a,b c=d",)}, dims={"k": (3,)}, strict=True, probes="off", timeout=0.25
    )
    assert Choice().overridden_by(given).options(given) == given
    for bad in ({"dims": "33"}, {"dims": "k="}, {"dims": "k=x"}, {"timeout": "0"}, {"layouts": "diagonal"}):
        with pytest.raises(InputError):
            Choice(**bad).options(RunOptions())


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 12), st.sampled_from([None, 0, 0.5, 2, math.inf]))), st.booleans())
def test_rows_sorted_as_they_arrive_are_in_the_order_of_one_sort(arrivals, descending):
    board, query = Board(), Query(Filter.parse("size>2"), sort="budget", descending=descending, flat=True)
    board.begin(session_of([]))
    order, newest = Outline(board, query), {}
    for size, budget in arrivals:
        newest[size] = result(size=size, tensors=[]) if budget is None else result(size=size, budget=budget)
        board.add(newest[size])
        order.update()
    kept = [case for case in newest.values() if case.size > 2]
    expected = sorted((c for c in kept if c.tensors), key=lambda c: c.largest("budget"), reverse=descending)
    expected += [case for case in kept if not case.tensors]
    assert [board.cases[order[position]] for position in range(len(order))] == expected


def test_a_result_amended_in_place_is_counted_once():
    board = Board.of(session_of([case := result()]), None)
    case.status = "fail"
    board.amend(case)
    assert +board.counts == +board.run.counts == {"fail": 1}


def test_only_a_whole_run_completes_a_stopped_one():
    board = Board.of(session_of([result()], complete=False, planned=9), None)
    rerun(board, result())
    assert board.status == "incomplete"
    rerun(board, result(), scope="files")
    assert board.status == "pass"


def test_one_pass_does_not_fix_what_a_soak_found():
    board = Board.of(session_of([result(status="fail", soak=Soak(9000, 1, 5.0, 1))]), None)
    rerun(board, result())
    assert board.index.labels_of(0).change == "differs"


def test_the_row_of_a_broken_file_goes_once_that_file_runs():
    findings = [Finding("workload", "SyntaxError")]
    broken = [
        result(name, NO_DEVICE, 0, source=name, pattern="", status="error", findings=findings)
        for name in ("a.py", "b.py")
    ]
    board = Board.of(session_of(broken), None)
    rerun(board, result(source="a.py"))
    assert [(case.source, case.status) for case in board.cases] == [("b.py", "error"), ("a.py", "pass")]
    assert +board.counts == {"error": 1, "pass": 1}


@pytest.mark.parametrize(
    ("scope", "left"), [("cases", [1, 2, 3, 4]), ("workloads", [1, 3, 4]), ("files", [1, 3])]
)
def test_cases_that_a_file_no_longer_has_leave_the_board(scope, left):
    cases = [result(size=1), result(size=2), result(size=3, seed=99), result("renamed", size=4)]
    board = Board.of(session_of(cases), None)
    rerun(board, result(size=1), scope=scope)
    assert [case.size for case in board.cases] == left


def test_missing_readings_are_never_zero():
    readings = [Reading(0, memory_used=None), Reading(0, (GPU.id,), temperature=61, throttle=("power cap",))]
    for text in (monitor.full(readings).plain, monitor.brief(readings).plain):
        assert "61 °C" in text and "n/a" in text
        assert "0" not in text.replace(GPU.id, "")


@pytest.mark.parametrize(
    ("throttle", "counts", "alarms"),
    [("power cap", (3, 3), []), ("thermal", (3, 3), ["throttled"]), ("power cap", (3, 4), ["ECC errors"])],
)
def test_telemetry_warns_of_what_the_health_rules_do(throttle, counts, alarms):
    readings = [
        Reading(at, (GPU.id,), throttle=(throttle,), ecc_uncorrected=n) for at, n in enumerate(counts)
    ]
    for text in (monitor.brief(readings).plain, monitor.compact(readings).plain):
        assert [alarm for alarm in ("throttled", "ECC errors") if alarm in text] == alarms
    full = monitor.full(readings)
    assert throttle in full.plain and f"{counts[-1]} not" in full.plain
    assert sum(span.style in (paint.WARN, paint.BAD) for span in full.spans) == len(alarms)


def test_a_large_board_cannot_pass_before_its_cards_are_judged():
    board = Board()
    board.begin(session := session_of([result(seed=seed) for seed in range(2001)]))
    for case in session.cases:
        board.add(case)
    board.finish(session, None)
    assert board.status == "incomplete"
    board.judge()
    assert board.status == Board.of(session, None).status == "pass"


def test_keys_that_differ_in_their_last_bits_are_sorted_exactly():
    rng = np.random.default_rng(1)
    keys = rng.choice([-np.inf, -1, -0.0, 0, 1, 2**60, np.inf], 5000) * (
        1 + rng.integers(0, 9, 5000) * 2.0**-52
    )
    assert _sorted(np.arange(5000), keys).tolist() == np.argsort(keys, kind="stable").tolist()


def test_the_command_line_wins_over_the_remembered_choice():
    remembered = Choice(devices=(CPU.id,), sizes="64k", seeds="5")
    options = remembered.overridden_by(RunOptions(circuit="w.csv", seeds=(1, 2, 3, 4))).options(RunOptions())
    assert (options.devices, options.sizes, options.seeds) == ((CPU.id,), (), (1, 2, 3, 4))


def test_a_choice_is_remembered_for_its_directory_alone(workdir, monkeypatch):
    memory.remember_choice(choice := Choice(targets=("scan",), sizes="1e6", quick=True))
    assert memory.recall_choice() == choice
    (workdir / "other").mkdir()
    monkeypatch.chdir("other")
    assert memory.recall_choice() == Choice()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe{",
        b"[1]",
        b"[" * 100_000,
        json.dumps({"targets": [1], "sizes": 7, "quick": "yes", "seeds": "x", "patterns": ["gone"]}).encode(),
        json.dumps({"files": ["gone.py", "\0"], "circuit": "gone.csv"}).encode(),
    ],
    ids=range(6),
)
def test_a_corrupt_or_stale_choice_is_the_default(content):
    memory.choice_file().write_bytes(content)
    assert memory.recall_choice() == Choice()


def test_a_state_folder_that_cannot_be_written_is_no_error(workdir, monkeypatch):
    (workdir / "file").touch()
    monkeypatch.setenv("GPUWATCH_STATE", str(workdir / "file" / "state"))
    memory.remember_choice(replace(Choice(), quick=True))
    assert memory.recall_choice() == Choice()


def test_what_narrowed_one_launch_does_not_narrow_the_next():
    flags = RunOptions(targets=("a.py",), quick=True, seeds=(1,))
    remembered = replace(Choice().overridden_by(flags), sizes="5").without_flags(flags)
    assert (remembered.quick, remembered.seeds, remembered.sizes) == (False, "", "5")
    assert remembered.overridden_by(RunOptions(targets=("a.py",))).sizes == "5"
    assert remembered.overridden_by(RunOptions(targets=("b.py",))).sizes == ""
