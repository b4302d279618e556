"""The same sessions, as the plain text, the TUI and each export draw them."""

import re
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import pytest

from gpuwatch.model.findings import Finding, Location
from gpuwatch.model.results import Element, Shrunk, Soak, SoakFault, Tensor
from gpuwatch.report.exports import export
from gpuwatch.report.lines import plain_text
from gpuwatch.report.text import session_lines
from gpuwatch.session.session import Session
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.watch import status
from tests.report.test_exports import Page, rows
from tests.session.samples import case, device, session
from tests.tui.script import using

pytestmark = pytest.mark.usefixtures("workdir")

BOTH = [device(), device("opencl:0", kind="cpu")]
WEAK = [Finding("weak", "zeros would pass")]
COUNTED = {"pass": "passed", "fail": "failed", "error": "erred", "skip": "skipped", "not_run": "not run"}
BANNERS = {"pass": "PASS", "fail": "FAIL", "incomplete": "INCOMPLETE", "empty": "NOTHING WAS VALIDATED"}
WORDS = {"pass": "passed", "fail": "failed", "incomplete": "incomplete", "empty": "nothing validated"}


@dataclass
class Expected:
    content: Session
    verdict: str
    counts: dict
    cpu_only: bool = False
    weak: bool = False
    labels: tuple = ()


SESSIONS = {
    "passing": Expected(session(case(1), case(2)), "pass", {"pass": 2}, labels=("vulkan:0",)),
    "failing": Expected(
        session(case(1), case(2, "fail"), case(3, "skip")), "fail", {"pass": 1, "fail": 1, "skip": 1}
    ),
    "erring": Expected(session(case(1), case(2, "error")), "fail", {"pass": 1, "error": 1}),
    "incomplete": Expected(session(case(), complete=False, planned=5), "incomplete", {"pass": 1}),
    "a case did not run": Expected(
        session(case(1), case(2, "skip", not_run=True)), "incomplete", {"pass": 1, "not_run": 1}
    ),
    "empty": Expected(session(), "empty", {}),
    "all skipped": Expected(
        session(case(1, "skip", device="opencl:0"), devices=BOTH[1:]), "empty", {"skip": 1}
    ),
    "on a GPU and a CPU": Expected(
        session(case(), case(device="opencl:0"), devices=BOTH), "pass", {"pass": 2}
    ),
    "the GPU's cases skipped": Expected(
        session(case(1, "skip"), case(1, device="opencl:0"), devices=BOTH),
        "pass",
        {"pass": 1, "skip": 1},
        cpu_only=True,
        labels=("opencl:0 (CPU)",),
    ),
    "the GPU's cases erred": Expected(
        session(case(1, "error"), case(1, device="opencl:0"), devices=BOTH),
        "fail",
        {"pass": 1, "error": 1},
        cpu_only=True,
    ),
    "an unlisted device": Expected(session(case(), devices=[]), "pass", {"pass": 1}),
    "several hosts": Expected(
        session(case(), case(64, "fail", host="b")),
        "fail",
        {"pass": 1, "fail": 1},
        labels=("a/vulkan:0", "b/vulkan:0"),
    ),
    "every case weak": Expected(session(case(notes=WEAK)), "pass", {"pass": 1}, weak=True),
    "one case weak": Expected(session(case(1, notes=WEAK), case(2)), "pass", {"pass": 2}),
}


def exported(content, ending, folder):
    export(content, folder / f"out.{ending}")
    return (folder / f"out.{ending}").read_text(encoding="utf-8")


def counts_in(text):
    found = {name: re.search(rf"(\d+) {word}", text) for name, word in COUNTED.items()}
    return {name: int(match[1]) for name, match in found.items() if match}


@pytest.mark.parametrize("expected", SESSIONS.values(), ids=SESSIONS)
async def test_verdict_counts_and_caveats(expected, tmp_path):
    content = expected.content
    text = plain_text(session_lines(content))
    async with using(saved=content, size=(160, 30)) as user:
        await user.sees(BANNERS[expected.verdict], *expected.labels)
        headline = status.headline(user.controller).plain
        assert headline.strip() in user.screen
    markdown, html, xml, table = (exported(content, end, tmp_path) for end in ("md", "html", "xml", "csv"))
    banner = Page(re.search("<h1>.*</header>", html)[0].replace("</", " </")).text

    conclusion = text.splitlines()[-1]
    assert conclusion.startswith(f"{BANNERS[expected.verdict]}: ")
    assert headline.startswith(f"gpuwatch  {BANNERS[expected.verdict]} ")
    assert markdown.splitlines()[0].endswith(f"gpuwatch: {WORDS[expected.verdict]}")
    assert banner.lower().startswith(WORDS[expected.verdict])
    assert {row["session_status"] for row in rows(table)} == {expected.verdict}

    # The last line alone also counts what a stopped run never reached; the others say so in a caveat.
    unreached = max(0, content.planned - len(content.cases))
    assert counts_in(conclusion) == expected.counts | ({"not_run": unreached} if unreached else {})
    for counted in (headline, markdown.splitlines()[2], banner):
        assert counts_in(counted) == expected.counts
    statuses = ["not_run" if row["not_run"] == "1" else row["status"] for row in rows(table) if row["status"]]
    assert {name: statuses.count(name) for name in statuses} == expected.counts
    root, counts = ElementTree.fromstring(xml), dict.fromkeys(COUNTED, 0) | expected.counts
    own = expected.verdict in ("incomplete", "empty")  # JUnit has no word for these but a test that errs.
    assert [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")] == [
        sum(counts.values()) + own,
        counts["fail"],
        counts["error"] + own,
        counts["skip"] + counts["not_run"],
    ]

    for drawn in (text, headline, markdown, banner, xml):
        assert bool(re.search("CPU drivers only|Only CPU drivers", drawn)) == expected.cpu_only
        assert bool(re.search("proves? little", drawn)) == expected.weak
    for drawn in (text, markdown, html, xml):
        assert all(label in drawn for label in expected.labels)


async def test_the_facts_of_a_failure(tmp_path):
    worst = (Element((996,), 1.5, 4.25, 0.001),)
    failed = case(
        997,
        "fail",
        findings=[
            Finding("mismatch", "'y' is off", "y", Location("k.cl", 7, 3, "y[i] = 0;"), "driver's word")
        ],
        tensors=[
            Tensor("y", 5, 997, 2.75, 1.8, 9, 2750, worst=worst, diagnosis=("Only the tail is wrong.",))
        ],
        notes=[Finding("retried", "it ran twice")],
        shrunk=Shrunk(33, "gpuwatch run w.py --size 33", True, intermittent=True),
        soak=Soak(90, 1, 2.0, 1, (SoakFault(17, 1.0, 42, "y", 1, (3,), "0x10", "0x14", (2,)),)),
    )
    content = session(case(1024), failed)
    facts = [
        "mismatch: k.cl:7:3: 'y' is off",
        "| y[i] = 0;",
        "|   ^",
        "driver's word",
        "5 of 997 elements wrong",
        "Only the tail is wrong.",
        "[996]",
        "4.25",
        "iteration 17 at 1 s, seed 42: y[3] was 0x14, not 0x10 (bits 2)",
        "note, retried: it ran twice",
        "Smallest failing size: 33 (it does not fail every time)",
        "Repeat: gpuwatch run w.py --size 33",
    ]
    clue = "Fails at size 997, and passes at 1,024."
    async with using(saved=content, size=(200, 60)) as user:
        await user.press("enter", "enter")
        await user.sees(*facts, clue)
    html = Page(exported(content, "html", tmp_path)).text
    for drawn in (plain_text(session_lines(content)), exported(content, "md", tmp_path), html):
        assert [fact for fact in (*facts, clue) if fact not in drawn] == []
    junit = ElementTree.fromstring(exported(content, "xml", tmp_path)).find(".//failure").text
    assert [fact for fact in facts if fact not in junit] == []
    row = rows(exported(content, "csv", tmp_path))[1]
    assert [row[name] for name in ("findings", "message", "wrong")] == ["mismatch", "'y' is off", "5"]


async def test_elements_that_were_not_judged_are_left_out_once():
    content = session(case(256, tensors=[Tensor("y", 0, 16, 0, 0, 0, 0, unjudged=240)]))
    async with using(saved=content) as user:
        await user.sees(" 16 elements judged, none wrong")


def test_a_caveat_follows_a_result_that_is_replaced():
    board = Board.of(session(weak := case(notes=WEAK)), None)
    (tally,) = board.cells["w.py", "add"].values()
    assert tally.noted["weak"] == 1
    board.amend(replace(weak, notes=[]))
    assert (tally.noted["weak"], tally["pass"]) == (0, 1)


def test_the_names_that_scripts_and_ci_servers_key_on(tmp_path):
    content = session(replace(case(997, "fail"), params={"radius": 2}), case(host="b"))
    text = plain_text(session_lines(content))
    assert "\n  On a/vulkan:0, size=997 seed=42 normal radius=2:\n    mismatch: y is wrong\n" in text
    test = ElementTree.fromstring(exported(content, "xml", tmp_path)).find(".//testcase")
    assert test.get("classname") == "w.py::add"
    assert test.get("name") == "add[size 997, seed 42, normal, radius=2] on a/vulkan:0"
