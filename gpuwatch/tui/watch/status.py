"""The two lines at the top: the verdict with its counts, and progress or what came of the run."""

from pathlib import PurePosixPath

from textual.content import Content

from gpuwatch.paths import portable
from gpuwatch.report.cards import cards_brief, finding_line
from gpuwatch.report.changes import change_counts
from gpuwatch.report.lines import Line
from gpuwatch.report.totals import VERDICTS, caveats
from gpuwatch.text import count_of, format_seconds
from gpuwatch.tui.paint import ACCENT, DOT, MUTED, STYLES, WARN, Part, bar, joined, line, lines
from gpuwatch.tui.state.board import Board
from gpuwatch.tui.state.controller import Controller
from gpuwatch.tui.state.runs import BoardRun


def badge(word: str, style: str) -> Content:
    return line((f" {word} ", f"bold reverse {style}"))


def _clock(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 99.5 else format_seconds(max(seconds, 100))


def _state(controller: Controller) -> Content:
    run = controller.board.run
    if controller.inbox.paused:
        return badge("PAUSED", WARN)
    if controller.busy and controller.task and controller.task.cancelled.is_set():
        return badge("STOPPING", WARN)
    if run is None or run.live or controller.busy or not (controller.board.judged or run.session.stopped):
        soaking = run and run.live and run.soak
        return badge("SOAKING" if soaking else "RUNNING", ACCENT)
    verdict = VERDICTS[controller.board.status]
    return badge(verdict.banner, STYLES[verdict.tone])


def headline(controller: Controller) -> Content:
    board = controller.board
    parts: list[Part] = [Line(span) for span in board.counts.spans()]
    if cards := cards_brief(board.fleet):
        parts.insert(0, (cards, STYLES["fail" if board.fleet.failed else "warning"]))
    if (
        (run := board.run)
        and not run.live
        and (unreached := run.session.planned - len(run.session.cases)) > 0
    ):
        parts.append((f"{unreached:,} never reached", STYLES["not_run"]))
    if board.run and (earlier := len(board.cases) - board.run.counts.total()):
        parts.append((f"{earlier:,} from earlier", MUTED))
    parts += ((caveat.brief, WARN) for caveat in caveats(board.cells, board.devices))
    watching = line(badge("WATCHING", ACCENT), " ") if controller.watching else ""
    return line(("gpuwatch ", "bold"), _state(controller), " ", watching, joined(DOT, parts))


def _circuit(board: Board) -> list[Part]:
    name = board.run.session.options.get("circuit") if board.run else None
    if not name:
        return []
    infos = (cause.example.info for cause in board.causes.values())
    info = next(
        (info for info in infos if all(isinstance(info.get(key), int) for key in ("neurons", "synapses"))),
        None,
    )
    size = (
        f" ({count_of(info['neurons'], 'neuron')}, {count_of(info['synapses'], 'synapse')})" if info else ""
    )
    return [line((str(name), ACCENT), (size, MUTED))]


def _advance(run: BoardRun, width: int) -> Content:
    done, elapsed = run.counts.total(), run.elapsed
    left: float | None
    if soak := run.soak:
        share, left = elapsed / soak, max(0.0, soak - elapsed)
    else:
        share = done / max(1, run.planned)
        left = elapsed * (1 - share) / share if done and elapsed >= 1 else None
    parts: list[Part] = [f"{done:,} of {run.planned:,}", _clock(elapsed)]
    if soak:
        soaks = [case.soak for case in list(run.session.cases) if case.soak]
        iterations, faults = sum(each.iterations for each in soaks), sum(each.failed for each in soaks)
        parts[:1] = [
            count_of(iterations, "iteration"),
            (count_of(faults, "fault"), STYLES["fail" if faults else ""]),
        ]
    if share >= 1:
        parts.append("finishing")
    elif left is not None:
        parts.append(f"about {_clock(max(1, left))} left")
    if circuit := run.session.options.get("circuit"):
        parts.append((PurePosixPath(str(circuit)).name, ACCENT))
    return line(
        bar(share, max(10, width - (68 if soak else 50) - len(str(circuit or ""))), ACCENT),
        " ",
        joined(DOT, parts),
    )


def progress(controller: Controller, width: int) -> Content:
    run = controller.board.run
    if controller.inbox.paused:
        return line(f"Recording goes on: {count_of(len(controller.inbox), 'update')} held. Space resumes.")
    if activity := controller.activity:
        share = line(bar(activity.done / activity.total, 24, ACCENT), " ") if activity.total else ""
        return line(share, f"{activity.activity}…")
    if run is None:
        return line("Finding devices and workloads…")
    if run.live:
        return _advance(run, width)
    done = run.counts.total()
    cases = count_of(done, "case") if run.session.complete else f"{done:,} of {count_of(run.planned, 'case')}"
    parts: list[Part] = [f"{cases} in {format_seconds(run.elapsed)}"]
    if controller.changes:
        parts.append(change_counts(controller.changes))
    parts += _circuit(controller.board)
    if run.path:
        parts.append((portable(run.path), MUTED))
    return joined(DOT, parts)


def alerts(controller: Controller, most: int) -> Content:
    """What is wrong with the cards themselves, which no line of the table can show."""
    named = controller.board.fleet.named
    rows = []
    for card in named[:most]:
        word, style = ("warn", WARN) if card.state == "warn" else ("FAIL", STYLES["fail"])
        name = " ".join([card.host, *(device.id for device in card.devices[:1])])
        rows.append(line((word, style), " ", (name, "bold"), "  ", finding_line(card.findings[0])))
    if named[most:]:
        rows.append(line((f"… and {count_of(len(named) - most, 'more card')}; C shows them all", MUTED)))
    return lines(rows)
