"""What the results screen says without being asked, and the ways to look further."""

import csv
import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuwatch.model.devices import Reading
from gpuwatch.model.findings import ERROR_KINDS, SANITIZER_KINDS, Finding, Location
from gpuwatch.model.results import Soak, SoakSample
from gpuwatch.session.store import load
from gpuwatch.tui.dialogs.glossary import TOPICS
from gpuwatch.tui.paint import VERDICT_WORDS
from gpuwatch.tui.state.runs import CHANGES
from tests.tui.script import CPU, GPU, result, session_of, sweep, using

TYPO = Finding("compile", "no 'scale'", location=Location("k.cl", 7, 5, "y = scale;"))
RACE = Finding("race", "Two threads.", location=Location("k.cl", 12), related=(Location("k.cl", 9),))


def every_kind():
    tail = [result("tail", size=n, status="fail" if n % 4 else "pass") for n in (4, 8, 64, 33, 35, 62)]
    typo = [result("typo", size=n, status="error", tensors=[], findings=[TYPO]) for n in range(1, 31)]
    fragile = result(
        "relu", pattern="special", probe="special", id="p", notes=[Finding("fragile", "NaN lost")]
    )
    return session_of(
        [
            result("fine"),
            result("lax", notes=[Finding("weak", "Zeros would pass.")]),
            *(result("relu"), fragile),
            result("late").unrun(GPU.id, "the worker died"),
            *typo,
            *tail,
            result("sum", status="error", sanitize=True, tensors=[], findings=[RACE]),
        ],
        devices=[GPU],
    )


def plotted(user, number):
    return {
        curve.name: [point[:2] for point in curve.points]
        for curve in user.app.screen.plots.charts[number].curves
    }


async def test_each_workload_is_one_line_with_its_cause_and_unfolds():
    async with using(saved=every_kind()) as user:
        await user.sees("Fails only when size % 4 ≠ 0.")
        assert [" ".join(line.split()).partition(" · ")[0] for line in user.screen.splitlines()[4:11]] == [
            "▌▸ FAIL tail 3/6 2,800× fails only when size % 4 ≠ 0",
            "▸ ERROR typo 0/30 compile: no 'scale' (k.cl:7)",
            "▸ ERROR sum 0/1 race, lines 9 and 12 of k.cl",
            "▸ UNRUN late 0/1 1 not run: the worker died",
            "▸ fragile relu 2/2 1.0% fails with special inputs",
            "▸ weak lax 1/1 1.0% zeros would pass",
            "▸ pass fine 1/1 1.0% size 64",
        ]
        await user.press("right")
        await user.sees("▾ FAIL", "size 62", "size 4 ")
        assert user.table.current.size == 62 and len(user.table.outline) == 7 + 6
        await user.press("left", "u")
        assert len(user.table.outline) == 7 + 42 and user.table.on_group
        await user.press("enter")
        assert len(user.table.outline) == 7 + 36


async def test_differences_stream_in_while_the_groups_are_folded(engine):
    engine.hold_after = 3
    async with using(engine) as user:
        await user.press("r")
        await user.sees("As they finish", "256", "1e-07 abs", "▸ pass")
        engine.go.set()
        await user.sees("Fails only at size 256.")


async def test_plots_follow_the_selection_and_the_filter_and_outlast_a_rerun(engine):
    async with using(engine, saved=session_of(sweep()), size=(120, 36)) as user:
        await user.sees("softmax  ● vulkan:0  ■ opencl:0", "✕")
        assert plotted(user, 0)["vulkan:0"] == [(64, 0.0064), (256, 2750), (1024, 0.1024)]
        await user.press("j", "enter", ".")
        await user.finishes("run-1.json")
        await user.sees("scan  ● vulkan:0")
        assert {name: len(points) for name, points in plotted(user, 1).items()} == {
            "vulkan:0": 3,
            CPU.label: 3,
        }
        await user.press("/", *"size>99 vul")
        await user.until(lambda: list(plotted(user, 1)) == ["vulkan:0"])
        assert [size for size, _ in plotted(user, 1)["vulkan:0"]] == [256, 1024]


async def test_a_case_with_dimensions_among_plain_sizes_shares_the_point_of_its_size():
    cases = [
        result(size=64),
        result(size=1024),
        result(size=64, status="fail", id="d", dims={"m": 65, "n": 64}),
    ]
    async with using(saved=session_of(cases), size=(120, 36)) as user:
        await user.sees("✕")
        assert plotted(user, 0)["vulkan:0"] == [(64, 2750), (1024, 0.01)]


async def test_at_80_columns_a_rerun_leaves_room_for_the_cause(engine):
    cases = [result("circuit_rate", each.device, each.size, status=each.status) for each in sweep()[6:]]
    engine.failing = {("circuit_rate", GPU.id, 256)}
    async with using(engine, saved=session_of(cases)) as user:
        await user.press("f")
        await user.finishes("run-1.json")
        await user.sees("change", "fails only at size 256")


async def test_in_a_low_plot_passes_stay_below_the_limit_and_failures_above():
    cases = [result(size=8, budget=1e-5), result(size=64, budget=0.02), result(size=512, status="fail")]
    cases[2].tensors = [replace(cases[2].tensors[0], budget=2e5)]
    others = [result(f"other{number}") for number in range(9)]
    async with using(saved=session_of([*cases, *others], devices=[GPU]), size=(120, 36)) as user:
        await user.sees("✕")
        rows = [line[:60] for line in user.screen.partition("worst by size")[2].splitlines()[1:]]
    passes, failures, (limit,) = ([y for y, row in enumerate(rows) if sign in row] for sign in "●✕╌")
    assert len(passes) == 2 and max(failures) < limit < min(passes)


async def test_devices_side_by_side():
    cases = [
        result(name, device.id, 64, seed) for name in ("a", "b") for device in (GPU, CPU) for seed in range(3)
    ]
    for case in cases[3:6]:
        case.timings = replace(case.timings, kernel=3 * case.timings.kernel)
    cases[3].timings = replace(cases[3].timings, reference=1.0)  # A cold sample.
    async with using(saved=session_of(cases)) as user:
        await user.press("p")
        await user.sees(
            "a side by side", "64 µs     fastest        4×", "192 µs          3×      1.3×", "By size"
        )
        await user.press("right")
        await user.sees("b side by side")
        await user.press("escape")
        assert user.table.current.workload == "b"


async def test_a_soak_is_plotted_over_time():
    timeline = tuple(SoakSample(t, 1000 * t, t // 3, t) for t in (1, 2, 3, 4))
    readings = [
        Reading(t, (GPU.id,), temperature=60 + t, power=300, clock=1980, host="box") for t in range(5)
    ]
    session = session_of(
        [result(status="fail", soak=Soak(4000, 1, 4.0, 1, timeline=timeline))], telemetry=readings
    )
    async with using(saved=session, size=(120, 36)) as user:
        await user.sees(
            "1 of 4,000 iterations failed",
            "Iterations/s",
            "Faults",
            "Temperature, °C 64",
            "Power, W",
            "Clock",
        )
        assert plotted(user, 0) == {"vulkan:0": [(t, 1000) for t in (1, 2, 3, 4)]}
        assert plotted(user, 1) == {"vulkan:0": [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1)]}


async def test_the_editor_opens_at_the_line_or_else_the_kernel(monkeypatch, workdir):
    Path("k.cl").touch()
    Path("ed.py").write_text("import sys; print(*sys.argv[1:], file=open(sys.argv[-1], 'a'))")
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.delenv("EDITOR", raising=False)
    cases = [result(status="fail", kernels=("k.cl",)), result("typo", status="error", findings=[TYPO])]
    async with using(saved=session_of(cases)) as user:
        await user.sees("Kernel: k.cl", "E edit")
        await user.press("E")
        await user.sees("Set $VISUAL or $EDITOR")
        monkeypatch.setenv("EDITOR", "no-such-editor")
        await user.press("E")
        await user.sees("Cannot start the editor")
        monkeypatch.setenv("VISUAL", f"'{sys.executable}' -S ed.py")
        await user.press("E", "j", "E")
        await user.sees("k.cl has changed")
    kernel = Path("k.cl").absolute()
    assert kernel.read_text().splitlines() == [str(kernel), f"+7 {kernel}"]


async def test_a_rerun_is_counted_once_and_exported_with_the_rest(engine):
    cases = sweep()
    cases[0] = result(status="error", findings=[TYPO])
    engine.failing.add(("scan", GPU.id, 64))
    async with using(engine, saved=session_of(cases)) as user:
        await user.press("f")
        await user.sees("1 failing differently, 1 still failing as before", "r run")
        for name in ("r.csv", "r.json"):
            await user.press("e", *name, "enter")
            await user.sees(f"Exported to {name}")
    assert len(list(csv.DictReader(Path("r.csv").read_text().splitlines()))) == 12
    assert (load("r.json").status, len(load("r.json").cases)) == ("fail", 12)


async def test_history_folds_repeated_runs_and_shows_their_trend():
    for number, failing in enumerate([None, ("softmax", GPU.id, 256), None]):
        session = session_of(
            sweep(failing), versions={"commit": "3cf94ed"}, options={"circuit": "data/worm.csv"}
        )
        session.save(path := f"sessions/{'watch-a/' * (number == 0)}{number}.json")
        os.utime(path, (1e9 + number, 1e9 + number))
    Path("sessions/other.json").write_text("[]")
    async with using(saved=session_of(sweep()), size=(120, 36)) as user:
        await user.press("o")
        await user.sees(
            "3 saved sessions", "▸ 3", "scan, softmax", "vulkan:0, opencl:0", "worm.csv", "3cf94ed"
        )
        await user.sees("softmax verdicts ✓ ✕ ✓")
        assert plotted(user, 0)["vulkan:0"] == [(1, 0.1024), (2, 2750), (3, 0.1024)]
        assert plotted(user, 1)["vulkan:0"] == [(run, pytest.approx(1.024e-3)) for run in (1, 2, 3)]
        await user.press("right")
        await user.sees("scan verdicts ✓ ✓ ✓")
        await user.press("c")
        await user.sees("12 cases in both: 1 newly failing")
        await user.press("escape", "/", "z", "enter")
        await user.sees("z: cannot read it")
        await user.press("space", "G", "enter")
        await user.sees("PASS  12 passed", "watch-a/0.json", "data/worm.csv")


async def test_the_chooser_offers_the_other_options_and_previews_a_circuit(engine):
    plan, wiring = engine.plan, SimpleNamespace(circuit=SimpleNamespace(neurons=302, synapses=6394))
    engine.plan = lambda options, *_: replace(
        plan(replace(options, circuit=None)), options=options, loaded_circuit=wiring
    )
    async with using(engine, size=(120, 36), circuit="worm.csv") as user:
        await user.sees("302 neurons, 6,394 synapses")
        await user.click_on("none declared")
        await user.press(*"k=33", "tab", *"r=1,4")
        for chip in ("○ strict", "○ sanitize", "○ off"):
            await user.click_on(chip)
        await user.press("tab", "9", "enter")
        await user.sees("1 failed", "worm.csv")
    options = engine.plans[0].options
    assert (options.dims, options.params) == ({"k": (33,)}, {"r": ("1", "4")})
    assert (options.strict, options.sanitize, options.probes, options.timeout) == (True, True, "off", 9)


async def test_help_defines_the_words_on_screen():
    defined = " ".join(f"{term} {meaning}" for topic in TOPICS.values() for term, meaning in topic.items())
    async with using(saved=every_kind(), size=(200, 50)) as user:
        titles = [column.title for column in user.table.lines.every]
        await user.press("v")
        titles += (column.title for column in user.table.lines.every)
        await user.press("?")
        await user.sees("largest error as a share of its limit")
        await user.pilot.resize_terminal(80, 50)
        await user.sees("a hang; such", "cases are counted as erred")
    words = [*titles, *VERDICT_WORDS.values(), *CHANGES, *ERROR_KINDS, *SANITIZER_KINDS]
    assert [word for word in words if word not in defined] == []
