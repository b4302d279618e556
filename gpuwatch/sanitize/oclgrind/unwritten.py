"""The defects behind Oclgrind's reports of uninitialized values.

It follows such a value from its read, which it does not report, to wherever it is stored or steers a thread.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from gpuwatch.sanitize.defects import Access, Defect
from gpuwatch.sanitize.oclgrind.accesses import INVALID_EVENT
from gpuwatch.sanitize.oclgrind.reports import Report
from gpuwatch.sanitize.route import NotChecked
from gpuwatch.sanitize.tools.c_text import KernelText
from gpuwatch.sanitize.tools.origins import origins

_MOST_NAMED = 3
_BRANCH, _CALL = "A branch depends on it.", "It is passed to a built-in function."


def may_be_dropped(defect: Defect) -> bool:
    """Oclgrind follows a value no further than to a branch or a call, whose outcome may go unused."""
    return defect.detail.endswith((_BRANCH, _CALL))


def unwritten_uses(
    reports: Iterable[Report],
    text: KernelText,
    entry: str,
    in_buffer: Callable[[Defect, int], Defect],
    unwritten: Collection[str],
    judged: Collection[str],
) -> list[Defect]:
    """`unwritten` are the parameters whose buffers start so, and `judged` the buffers that count."""
    defects: dict[object, Defect] = {}
    for report in reports:
        if report.headline == INVALID_EVENT:  # The search for races reports it.
            continue
        if "ninitialized" not in report.headline or not report.sides:
            raise NotChecked(f'Oclgrind cannot follow its values, and says "{report.headline}"')
        side = report.sides[0]
        place = text.place(side.label, side.line) or text.somewhere
        defect = _effect(
            Defect("uninitialized", (Access("use", place, side.thread),)), report, in_buffer, judged
        )
        if known := defects.get(key := (place, defect.note, may_be_dropped(defect))):
            defects[key] = replace(known, count=known.count + 1)
        else:
            defects[key] = _with_origin(defect, origins(text, entry, place, unwritten), text)
    # What one variable leads to on several lines is one defect.
    by_origin: dict[object, Defect] = {}
    for own, defect in sorted(defects.items(), key=lambda item: may_be_dropped(item[1])):
        if not defect.note:
            by_origin.setdefault(defect.variable or own, defect)
    return list(by_origin.values() or defects.values())


def _effect(
    defect: Defect, report: Report, in_buffer: Callable[[Defect, int], Defect], judged: Collection[str]
) -> Defect:
    if not report.headline.startswith("Uninitialized value written") or report.address is None:
        if not report.headline.startswith("Controlflow"):
            return replace(defect, detail="An address depends on it.")
        return replace(defect, detail=_CALL if "call " in report.sides[0].instruction else _BRANCH)
    if report.space != "global":
        return replace(defect, note=True, detail="It is copied, and reaches no result.")
    stored = in_buffer(defect, report.address)
    if stored.buffer and stored.buffer not in judged:
        return replace(defect, note=True, detail=f"It is copied to '{stored.buffer}', and reaches no result.")
    return replace(
        defect, detail=f"It ends up in `{stored.variable}[{stored.element}]`." if stored.buffer else ""
    )


def _with_origin(defect: Defect, names: list[str], text: KernelText) -> Defect:
    if len(names) == 1:
        return replace(defect, variable=names[0], space="shared" if names[0] in text.shared_names else "")
    if 1 < len(names) <= _MOST_NAMED:
        return replace(defect, detail=f"It may come from `{'` or `'.join(names)}`. {defect.detail}".strip())
    return defect
