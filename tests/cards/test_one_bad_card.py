"""One card of 128 is the only one named, by every way of looking at the reports."""

import json
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from gpuwatch.cards.fleet import judge_cards
from gpuwatch.cli import diff as diff_command
from gpuwatch.cli import merge as merge_command
from gpuwatch.cli.common import exit_status
from gpuwatch.model.findings import Finding
from gpuwatch.report.exports import export
from gpuwatch.report.lines import plain_text
from gpuwatch.report.text import session_lines
from gpuwatch.session.store import load
from tests.cards.made_up import change_cases, change_readings, corrupted, merged, named, node, slower
from tests.session.samples import VALIDATOR

UUID = f"{12:028x}0003"


def wrong(case):
    return replace(case, status="fail", findings=[Finding("mismatch", "y is wrong")], digests=None)


FAULTS = {
    "slow": (lambda bad: change_cases(bad, "cuda:3", slower(3)), "SLOW", "pass"),
    "corrupt": (lambda bad: change_cases(bad, "cuda:3", corrupted, "softmax"), "WRONG_RESULTS", "fail"),
    "failing": (lambda bad: change_cases(bad, "cuda:3", wrong, "softmax"), "WRONG_RESULTS", "fail"),
    "ecc": (lambda bad: change_readings(bad, "cuda:3", ecc_uncorrected=2), "ECC", "fail"),
    "hot": (lambda bad: change_readings(bad, "cuda:3", throttle=("thermal",)), "THROTTLED", "pass"),
}


@cache
def sound(release=False, host=None):
    return [node(number, release=release, host=host) for number in range(16)]


def with_node(bad, **options):
    return [*sound(**options)[:11], bad, *sound(**options)[12:]]


@pytest.mark.parametrize("release", [False, True], ids=["new", "release"])
@pytest.mark.parametrize("fault", FAULTS)
def test_it_is_the_only_one_named(fault, release):
    plant, problem, status = FAULTS[fault]
    plant(bad := node(11, release=release))
    fleet = merged(with_node(bad, release=release), expect_gpus=8)
    assert (named(fleet), fleet.status) == ([("node11", "cuda:3", [problem])], status)


@pytest.mark.parametrize("release", [False, True], ids=["new", "release"])
def test_a_missing_card_is_placed_by_the_other_nodes_slots(release):
    nodes = with_node(node(11, cards=7, release=release), release=release)
    assert merged(nodes).ok
    fleet = merged(nodes, expect_gpus=8)
    [card] = judge_cards(fleet).named
    assert (card.host, fleet.status) == ("node11", "fail")
    assert (
        card.findings[0].message
        == "1 card is missing: 7 of 8 took part. Other nodes also have PCI 0000:88:00.0."
    )


def test_a_report_of_the_release_is_held_against_new_ones():
    change_cases(bad := node(11, release=True), "cuda:3", corrupted, "softmax")
    assert named(merged(with_node(bad))) == [("node11", "cuda:3", ["WRONG_RESULTS"])]


def sick_fleet(host=None):
    nodes = with_node(bad := node(11, host=host), host=host)
    change_cases(bad, "cuda:3", slower(3))
    change_readings(bad, "cuda:3", throttle=("thermal",), temperature=95, ecc_uncorrected=4)
    nodes[2] = node(2, cards=7, host=host)
    change_readings(nodes[2], "cuda:0", throttle=("power brake",))
    return nodes


def test_nodes_of_one_name_stay_apart_however_they_are_merged(tmp_path):
    nodes = sick_fleet("box")
    expected = [
        ("box#12", "cuda:3", ["ECC", "SLOW", "THROTTLED"]),
        ("box#3", None, ["MISSING"]),
        ("box#3", "cuda:0", ["THROTTLED"]),
    ]
    whole = merged(nodes, 8)
    whole.save(tmp_path / "whole.json")
    assert named(whole) == expected
    assert named(merged([merged(nodes[:5], 8), merged(nodes[5:], 8)])) == expected
    assert named(merged([load(tmp_path / "whole.json"), whole, nodes[11]])) == expected


def test_merge_show_and_the_exports_say_the_same(workdir):
    for number, each in enumerate(sick_fleet()):
        each.save(f"{number}.json")
    paths = [f"{number}.json" for number in range(16)]
    result = CliRunner().invoke(
        merge_command.command, [*paths, "--expect-gpus", "8", "--json", "all.json"], standalone_mode=False
    )
    stored, fleet = json.loads((workdir / "all.json").read_text()), load("all.json")
    assert (result.return_value, stored["status"], fleet.status, exit_status(fleet)) == (1, "fail", "fail", 1)
    VALIDATOR.validate(stored | {"cases": stored["cases"][:1], "telemetry": stored["telemetry"][:1]})
    assert [(each["host"], each["kind"], each["severity"]) for each in stored["cards"]] == [
        ("node11", "health", "fail"),
        ("node11", "outlier", "warn"),
        ("node11", "health", "warn"),
        ("node2", "health", "fail"),
        ("node2", "health", "warn"),
    ]
    text = plain_text(session_lines(fleet))
    assert len(text.splitlines()) < 35
    assert text.splitlines()[-1].startswith("FAIL") and "1 bad card, 1 missing card" in text.splitlines()[-1]
    texts = [result.stdout, text]
    for ending in ("md", "html", "xml", "csv"):
        export(fleet, f"out.{ending}")
        texts.append((workdir / f"out.{ending}").read_text(encoding="utf-8"))
    *described, table = texts
    for each in described:
        assert each.index(UUID) < each.index("4 uncorrected ECC errors") < each.index("1 card is missing")
        assert "95 °C" in each and "× as long as on its 126 peers" in each
    assert described[3].count('<a class="card ') == 128
    assert ElementTree.fromstring(described[4]).get("failures") == "2"
    assert {row.partition(",")[0] for row in table.splitlines()[1:]} == {"fail"} and "uncorrected" in table
    assert any(UUID in row and "uncorrected" in row for row in table.splitlines())
    assert "uncorrected ECC" in repr(fleet)


def test_a_bad_card_fails_a_stopped_run_as_a_failed_case_does():
    change_readings(bad := replace(node(0), complete=False), "cuda:3", xids=(79,))
    assert (bad.status, exit_status(bad)) == ("incomplete", 1)


def test_the_summary_of_a_thousand_cards_is_short():
    nodes = [node(number, step=100, apis=("cuda", "vulkan")) for number in range(125)]
    for number, each in enumerate(nodes):
        change_readings(each, "cuda:0", ecc_uncorrected=1 + number)
        change_cases(each, "cuda:1", lambda case: replace(case, status="skip", reason="no fp64"), "math")
    lines = plain_text(session_lines(merged(nodes))).splitlines()
    assert len(lines) < 45
    assert next(line for line in lines if line.startswith("FAIL")).split()[1] == "node124"
    assert "… and 115 more; the report lists them all under `cards`." in lines


def test_a_short_node_and_an_idle_card_are_named_though_nothing_was_demanded():
    nodes = [node(number, step=100, cards=cards) for number, cards in enumerate((4, 3, 4))]
    change_cases(nodes[2], "cuda:1", lambda case: replace(case, status="skip", reason="no memory"))
    text = plain_text(session_lines(fleet := merged(nodes)))
    assert fleet.ok and "Most nodes have 4 cards, but node1 has 3." in text
    assert "No case was judged on node2 cuda:1 (NVIDIA H200, UUID" in text
    assert "Most nodes" not in plain_text(session_lines(merged(nodes, 4)))
    assert "Most nodes" not in plain_text(session_lines(merged(nodes[:2])))


def test_diff_fails_on_a_card_that_has_gone_bad_or_missing(workdir):
    def saved(name, cards=4, **readings):
        change_readings(one := node(0, step=100, cards=cards), "cuda:0", **readings)
        merged([one], 4).save(name)

    def differs(old, new):
        result = CliRunner().invoke(diff_command.command, [old, new], standalone_mode=False)
        return result.return_value, result.stdout

    saved("sound")
    saved("ecc", ecc_uncorrected=2)
    saved("hot", throttle=("thermal",))
    saved("short", cards=3)
    status, text = differs("hot", "ecc")
    new, gone = text.split("No longer found")
    assert status == 1 and f"UUID {1:028x}0000" in new and "ECC" in new and "Throttled" in gone
    pairs = [("sound", "short"), ("sound", "hot"), ("ecc", "ecc"), ("short", "short"), ("ecc", "sound")]
    assert [differs(*pair)[0] for pair in pairs] == [1, 0, 0, 0, 0]


def test_an_expected_card_on_which_everything_was_skipped_is_not_accepted():
    change_cases(idle := node(0), "cuda:3", lambda case: replace(case, status="skip", reason="no fp64"))

    assert named(merged([idle, node(1)], 8)) == [("node0", "cuda:3", ["MISSING"])]
    assert merged([idle, node(1)], 7).ok and merged([idle, node(1)]).ok
