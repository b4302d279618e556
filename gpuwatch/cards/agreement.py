"""Cards whose results differ from those of most of their peers."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gpuwatch.cards.card import Card, CardFinding, Problem, count_distinct
from gpuwatch.cards.peers import FEWEST_PEERS, Results
from gpuwatch.model.results import BUILT_IN, CaseResult, case_id
from gpuwatch.text import count_of

_FAILS = "Fails {cases} that most of its peers pass"
_DIFFERS = "Output differs from the majority's in {cases}"
_ERROR_DIFFERS = "Output differs from the majority's, going by its largest error, in {cases}"
_MAY_DIFFER = "Its largest error differs from the majority's, perhaps through no fault of its own, in {cases}"
_VARIES = "Output varies from run to run, as no peer's does, in {cases}"
_ONLY_WARN = (_MAY_DIFFER, _VARIES)
# Where nothing says that a kernel is deterministic, this many cards that agree to the bit, twice each, do.
_CONVINCING = 7
# Far above what another CPU's rounding does to a float64 reference, and far below an ULP of float32.
_REFERENCE_NOISE = 1e-3

_ByCard = Mapping[Card, CaseResult]
_Value = TypeVar("_Value", bound=Hashable)


class _Dissent(NamedTuple):
    card: Card
    wording: str
    case: CaseResult
    agreeing: int


def check_agreement(groups: Sequence[Results]) -> set[Card]:
    """Add the findings, and return the cards that had some output compared with enough peers'."""
    compared: set[Card] = set()
    found: defaultdict[tuple[Card, str], list[_Dissent]] = defaultdict(list)
    for cases in (list(by_id.values()) for results in groups for by_id in results.values()):
        for dissent in (*_failures(cases), *_differences(cases, compared)):
            found[dissent.card, dissent.wording].append(dissent)
    for (card, wording), dissents in found.items():
        first = min(dissents, key=lambda each: (each.case.id, each.case.device))
        example = f"{first.case.id.removeprefix(f'{BUILT_IN}::')} on {first.case.device}"
        message = (
            f"{wording.format(cases=count_of(len(dissents), 'case'))}"
            f"{', such as' if dissents[1:] else ':'} {example}, where {first.agreeing:,} others agree."
        )
        problem = Problem.DOUBTFUL_RESULTS if wording in _ONLY_WARN else Problem.WRONG_RESULTS
        card.findings.append(CardFinding(problem, message, len(dissents)))
    return compared


def _failures(cases: Sequence[_ByCard]) -> Iterator[_Dissent]:
    """A kernel that fails on most cards says nothing about any of them."""
    failing = {card for by_card in cases for card, case in by_card.items() if case.failed}
    if not failing:
        return
    soaked: defaultdict[str, set[Card]] = defaultdict(set)
    for card, case in (each for by_card in cases for each in by_card.items()):
        if case.soak:
            soaked[_but_for_the_seed(case)].add(card)
    for by_card in cases:
        if not (failed := [card for card, case in by_card.items() if case.failed]):
            continue
        if len(by_card) > 1:
            agreeing = _majority(by_card, failed)
        else:
            # A soak makes a case of a new seed only where that fails, so the peers' soaks must stand for it.
            peers = soaked[_but_for_the_seed(by_card[failed[0]])].union(failed)
            agreeing = _majority(peers, peers & failing)
        if agreeing:
            yield from (_Dissent(card, _FAILS, by_card[card], agreeing) for card in failed)


def _but_for_the_seed(case: CaseResult) -> str:
    return case_id("", "", case.size, 0, case.pattern, case.params, case.dims, case.layout)


def _differences(cases: Sequence[_ByCard], compared: set[Card]) -> Iterator[_Dissent]:
    """One workload's passing cases. If its bits vary on any card, it may do so on all of them."""
    varying = [
        (card, case, by_card)
        for by_card in cases
        for card, case in by_card.items()
        if case.notes and any(note.kind == "varies" for note in case.notes)
    ]
    if count_distinct(card for card, _, _ in varying) == 1:
        for card, case, by_card in varying:
            others = count_distinct(by_card) - 1
            if case.digests and case.digests.deterministic and others >= _CONVINCING:
                yield _Dissent(card, _VARIES, case, others)
    for by_card in () if varying else cases:
        passed = {card: case for card, case in by_card.items() if case.status == "pass"}
        if all(case.digests.deterministic for case in passed.values() if case.digests):
            settled: set[Card] = set()
            yield from _by_digest(passed, settled)
            if not all(case.digests for case in passed.values()):
                yield from _by_error(passed, settled)
            compared |= settled


def _by_digest(passed: _ByCard, settled: set[Card]) -> Iterator[_Dissent]:
    by_inputs: defaultdict[str, dict[Card, Hashable]] = defaultdict(dict)
    for card, case in passed.items():
        if case.digests:
            by_inputs[case.digests.inputs][card] = case.digests.outputs
    for outputs in by_inputs.values():
        usual = _commonest(outputs)
        odd = [card for card, output in outputs.items() if output != usual]
        if agreeing := _majority(outputs, odd):
            settled.update(outputs)
            yield from (_Dissent(card, _DIFFERS, passed[card], agreeing) for card in odd)


def _by_error(passed: _ByCard, settled: set[Card]) -> Iterator[_Dissent]:
    """Without digests, the largest errors still show that outputs differ, though never that they agree."""
    errors = {card: _errors(case) for card, case in passed.items()}
    usual = _commonest(errors)
    odd = {card for card, own in errors.items() if own != usual and not _alike(own, usual)}
    if not usual or not (agreeing := _majority(errors, odd)):
        return
    unsettled = [card for card in errors if card in odd and card not in settled]
    settled.update(errors)
    for card in unsettled:
        case = passed[card]
        # Cards that differ in the same way were more likely given other inputs, by another CPU's NumPy.
        alone = not any(
            other.identity != card.identity and _alike(errors[other], errors[card]) for other in odd
        )
        certain = alone and (case.source == BUILT_IN or agreeing >= _CONVINCING)
        yield _Dissent(card, _ERROR_DIFFERS if certain else _MAY_DIFFER, case, agreeing)


def _errors(case: CaseResult) -> tuple[tuple[float, float], ...]:
    """The error of a float64 output is as much the reference's own."""
    return tuple((each.max_abs, each.max_ulp) for each in case.tensors if each.dtype != "float64")


def _alike(own: Sequence[tuple[float, float]], usual: Sequence[tuple[float, float]]) -> bool:
    # An error that is itself a sliver of an ULP is all the reference's rounding.
    return len(own) != len(usual) or all(
        max(mine[1], theirs[1]) < _REFERENCE_NOISE
        or not all(map(math.isfinite, (mine[0], theirs[0])))
        or math.isclose(mine[0], theirs[0], rel_tol=_REFERENCE_NOISE)
        for mine, theirs in zip(own, usual, strict=True)
    )


def _commonest(values: Mapping[Card, _Value]) -> _Value:
    votes = {card.identity: value for card, value in values.items()}
    return Counter(votes.values()).most_common(1)[0][0]


def _majority(cards: Collection[Card], odd: Collection[Card]) -> int:
    """Return how many of the cards are not among the odd ones, or 0 unless those are a majority."""
    total = count_distinct(cards)
    agreeing = total - count_distinct(odd)
    return agreeing if total >= FEWEST_PEERS and 2 * agreeing > total else 0
