"""Outputs are held against each other only where they must be equal."""

from dataclasses import replace

import pytest

from gpuwatch.cards.fleet import judge_cards
from gpuwatch.model.findings import Finding
from gpuwatch.model.results import Soak
from tests.cards.made_up import change_cases, corrupted, merged, named, node
from tests.project import DOUBLING

VARIES = [Finding("varies", "different bits in two runs")]
NAMED = [("node0", "cuda:1", ["WRONG_RESULTS"])]


def corrupt_node(**options):
    change_cases(one := node(0, **options), "cuda:1", corrupted, "softmax")
    return one


@pytest.mark.parametrize("release", [False, True])
def test_it_takes_a_majority_of_three_or_more(release):
    assert named(corrupt_node(cards=2, release=release)) == []
    assert named(corrupt_node(cards=3, release=release)) == NAMED
    change_cases(split := corrupt_node(cards=4, release=release), "cuda:2", corrupted, "softmax")
    assert named(split) == []


@pytest.mark.parametrize("release", [False, True])
def test_a_workload_that_varies_anywhere_raises_nothing(release):
    one = corrupt_node(release=release)
    for device in ("cuda:4", "cuda:5"):
        change_cases(one, device, lambda case: replace(case, notes=VARIES), "softmax")
    assert named(one) == []


def test_the_one_card_on_which_a_kernel_without_atomics_varies_gets_a_warning():
    change_cases(one := node(0), "cuda:1", lambda case: replace(case, notes=VARIES), "softmax")
    assert (named(one), one.ok) == ([("node0", "cuda:1", ["DOUBTFUL_RESULTS"])], True)


def test_atomics_and_other_inputs_raise_nothing():
    atomic, other = corrupt_node(), corrupt_node()
    atomic.cases = [
        replace(each, digests=replace(each.digests, deterministic=False)) for each in atomic.cases
    ]
    change_cases(other, "cuda:1", lambda case: replace(case, digests=replace(case.digests, inputs="other")))
    assert named(atomic) == named(other) == []


def test_a_kernel_that_fails_everywhere_names_no_card():
    one = node(0)
    one.cases = [replace(each, status="fail") if each.workload == "softmax" else each for each in one.cases]
    assert (named(one), one.status) == ([], "fail")


@pytest.mark.parametrize(("kind", "expected"), [("compile", []), ("timeout", NAMED)])
def test_an_error_is_the_cards_only_if_a_kernel_ran(kind, expected):
    error = {"status": "error", "findings": [Finding(kind, "no answer")]}
    change_cases(one := node(0), "cuda:1", lambda case: replace(case, **error), "softmax")
    assert (named(one), one.status) == (expected, "fail")


def test_a_seed_that_only_one_cards_soak_reached_is_held_against_the_workload():
    one = node(0)
    later = replace(one.cases[0], id="a later seed", seed=45, device="cuda:1", status="fail")
    one.cases = [*(replace(each, soak=Soak(9, 0, 0.5, 3)) for each in one.cases), later]
    assert named(one) == NAMED


@pytest.mark.parametrize("soak", [None, Soak(9, 0, 0.5, 3)])
def test_a_case_that_was_dealt_to_one_card_alone_says_nothing_of_that_card(soak):
    shards = [node(number, cards=1, step=1) for number in range(4)]
    for number, each in enumerate(shards):
        own = [case for case in each.cases if case.workload == "softmax" and case.seed == 42]
        each.cases = [replace(case, soak=soak) for case in own[number::4]]
        each.planned = len(each.cases)
    shards[1].cases[0].status = "fail"
    assert (named(merged(shards)), merged(shards).status) == ([], "fail")


@pytest.mark.parametrize("difference", ["sources", "versions"])
def test_other_sources_or_compilers_raise_nothing_even_after_merging_again(difference):
    nodes = [node(number, cards=1, release=True) for number in range(9)]
    for each in nodes:
        each.versions["nvidia-cuda-nvrtc"] = "13.0"
        each.sources["unrelated.py"] = each.devices[0].host
        each.cases.append(replace(each.cases[0], id="other", source="unrelated.py"))
        each.planned += 1
    change_cases(nodes[4], "cuda:0", corrupted, "softmax")
    assert named(merged(nodes)) == [("node4", "cuda:0", ["WRONG_RESULTS"])]
    name = {"sources": "gpuwatch:kernels/softmax.cu", "versions": "nvidia-cuda-nvrtc"}[difference]
    getattr(nodes[4], difference)[name] = "edited"
    whole = merged(nodes)
    assert named(whole) == named(merged([merged(nodes[:5]), merged(nodes[5:])])) == []
    assert named(replace(whole, hosts=[])) == []  # As the release merged them.


def test_without_digests_another_cpus_reference_is_no_fault_of_the_card():
    nodes = [node(number, release=True) for number in range(3)]

    def rounded(case):
        return replace(
            case, tensors=[replace(each, max_abs=each.max_abs * (1 + 1e-8)) for each in case.tensors]
        )

    change_cases(nodes[0], "cuda:1", rounded)
    assert named(merged(nodes)) == []
    nodes[0].cases = list(map(corrupted, nodes[0].cases))  # All its cards alike, as with other inputs.
    assert merged(nodes).ok and {problem for _, _, [problem] in named(merged(nodes))} == {"DOUBTFUL_RESULTS"}


def test_one_new_report_is_held_against_those_of_the_release():
    assert named(merged([corrupt_node(cards=2), node(1, release=True)])) == NAMED


def test_a_good_run_of_a_card_does_not_hide_its_corrupt_one():
    assert named(merged([node(0), corrupt_node()])) == named(merged([corrupt_node(), node(0)])) == NAMED


def in_containers(count, change, **options):
    """The reports of one card, each under another host name."""
    runs = [node(9, cards=1, host=f"box{number}", **options) for number in range(count)]
    for each in runs:
        change_cases(each, "cuda:0", change, "softmax")
    return runs


@pytest.mark.parametrize("release", [False, True])
@pytest.mark.parametrize("change", [corrupted, lambda case: replace(case, status="fail")])
@pytest.mark.parametrize("runs", [2, 3])
def test_a_card_has_one_vote_under_any_number_of_host_names(runs, change, release):
    sound = [node(number, cards=1, release=release) for number in range(2)]
    whole = merged([*sound, *in_containers(runs, change, release=release)])
    assert named(whole) == [(f"box{number}", "cuda:0", ["WRONG_RESULTS"]) for number in range(runs)]


def test_a_card_is_not_its_own_peer():
    cards = judge_cards(merged(in_containers(3, corrupted))).cards
    assert [card.unchecked for card in cards] == [["outputs against peers", "speed against peers"]] * 3


def test_cards_whose_driver_gives_them_one_uuid_are_peers():
    nodes = [node(9, cards=1, host=host, apis=("vulkan",), driver="radv Mesa 25.0") for host in "abc"]
    change_cases(nodes[1], "vulkan:0", corrupted, "softmax")
    assert named(merged(nodes)) == [("b", "vulkan:0", ["WRONG_RESULTS"])]


def test_digests_tell_one_bit_and_whether_a_kernel_has_atomics(project):
    def digests(body, expecting=DOUBLING, options="sizes=[100]"):
        project.kernel(f"if (i < n) {{ y[i] = 2.0f * x[i]; {body} }}")
        project.workload(expecting, options)
        result = project.case()
        assert result.status == "pass", result.findings
        return result.digests

    flip = "if (i == 7) { y[i] = as_float(as_int(y[i]) ^ 1); }"
    right, flipped = digests("/* no atomics */"), digests(flip)
    assert right == digests("/* no atomics */") and right.deterministic
    assert right.outputs != flipped.outputs and right.inputs != flipped.inputs
    assert digests("/* no atomics */", DOUBLING.replace("draw(n)", "draw(n) + 1")).inputs != right.inputs
    atomic = "atomic_add((global int *)y + i, 0);"
    assert not digests(atomic).deterministic
    assert digests(atomic, options="sizes=[100], deterministic=True").deterministic
