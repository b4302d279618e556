"""What sensors say of a card, and how many cards a node has."""

from dataclasses import replace
from types import SimpleNamespace

import pynvml
import pytest

from gpuwatch.cards.fleet import judge_cards
from gpuwatch.cards.health import without_kernel_xids
from gpuwatch.cards.telemetry_log import TelemetryLog
from gpuwatch.devices.telemetry.monitor import Monitor
from gpuwatch.devices.telemetry.sampler import Sampler
from gpuwatch.engine.probing import as_warning
from gpuwatch.errors import InputError, NoDeviceError
from gpuwatch.model.devices import Link, Reading, unlisted_device
from gpuwatch.session.store import load
from tests.cards.made_up import FULL, merged, named, node
from tests.session.samples import case, device, session
from tests.support import ROOT, discovered

SOUND = Reading(
    0, ("vulkan:0",), 100, throttle=(), ecc_uncorrected=3, host="a", xids=(), pcie=FULL, pcie_max=FULL
)
IDLE = {"utilisation": 0, "pcie": Link(1, 8)}
NARROW = {"pcie": Link(5, 8)}


def readings(*changes):
    return [replace(SOUND, time=second, **change) for second, change in enumerate(changes)]


def judged(telemetry, *cases):
    [card] = judge_cards(session(case(), *cases, telemetry=telemetry)).cards
    return [finding.problem.name for finding in card.findings] + card.unchecked


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([{}, {"ecc_corrected": 50, "throttle": ("power cap", "clock setting", "pl1")}], []),
        ([{}, {"ecc_uncorrected": 4}], ["ECC"]),
        ([{}, {"ecc_uncorrected": 0}], []),
        ([{}, {"ecc_uncorrected": 0}, {"ecc_uncorrected": 1}], ["ECC"]),
        ([{"ecc_uncorrected": None}, {}, {}], []),
        ([{}, {}, {"ecc_uncorrected": None}], ["ECC errors"]),
        ([{}], ["ECC errors"]),
        ([{}, {"xids": (13,)}], ["XID"]),
        ([{"throttle": ("hardware slowdown",)}, {}], ["THROTTLED"]),
        ([{"throttle": ("prochot",)}, {}], ["THROTTLED"]),
        ([IDLE, {}, IDLE], []),
        ([IDLE, IDLE], ["PCIe link"]),
        ([{"pcie": Link(1, 16)}, {}], []),
        ([IDLE, NARROW], ["LINK"]),
        ([{}, NARROW, NARROW], ["LINK"]),
        ([], ["ECC errors", "Xid events", "throttling", "PCIe link"]),
    ],
)
def test_findings_and_what_was_not_checked(changes, expected):
    assert judged(readings(*changes)) == expected


def test_an_absent_sensor_is_never_healthy():
    [card] = judge_cards(load(ROOT / "sessions" / "example-circuits.json")).cards
    assert (card.state, card.unchecked) == ("unchecked", ["Xid events", "PCIe link"])


def test_only_a_probe_that_crashed_excuses_an_xid_and_only_a_kernels():
    crashed, wrong = (as_warning(case(2, status, probe="huge")) for status in ("error", "fail"))
    assert judged(readings({}, {"xids": (31, 43)}), crashed) == ["KERNEL_XID"]
    assert judged(readings({}, {"xids": (31, 43)}), wrong) == ["XID"]
    assert judged(readings({}, {"xids": (31, 48)}), crashed) == ["XID"]


@pytest.mark.parametrize(("xids", "shared"), [((43,), True), ((43, 48), False)])
def test_an_xid_that_another_program_can_cause_says_so(xids, shared):
    (finding,) = judge_cards(session(case(), telemetry=readings({}, {"xids": xids}))).cards[0].findings
    assert ("Another program" in finding.message) == shared


@pytest.mark.parametrize(("xids", "expected"), [((43,), []), ((43, 79), ["XID"]), (None, ["Xid events"])])
def test_on_a_shared_card_only_a_kernels_xids_are_set_aside(xids, expected):
    assert judged(without_kernel_xids(readings({}, {"xids": xids}))) == expected


def test_errors_between_two_runs_are_during_neither():
    def run(day, *counts):
        telemetry = readings(*({"ecc_uncorrected": count} for count in counts))
        return session(case(), started=f"2026-01-0{day}T00:00:00Z", telemetry=telemetry)

    assert merged([merged([run(2, 5, 5), run(3, 6, 6)]), run(1, 0, 0)]).ok
    assert not merged([run(2, 5, 6), run(1, 0, 0)]).ok


def test_thinning_keeps_the_evidence_and_stays_small():
    changes = [{}] * 6000
    changes[3001], changes[4003], changes[4005] = {"throttle": ("thermal",)}, NARROW, NARROW
    changes[5001] = {"ecc_uncorrected": 4}  # And then the counter starts again.
    changes[5002:] = [{"ecc_uncorrected": 0}] * 997 + [{"ecc_uncorrected": 0, "xids": (79,)}]
    log = TelemetryLog()
    journal = [kept for reading in readings(*changes) for kept in log.add([reading])]
    assert judged(journal) == judged(log.tidy()) == ["ECC", "XID", "THROTTLED", "LINK"]
    assert len(log.readings) < 1024


def test_a_storm_of_errors_is_counted_in_full_from_few_readings():
    log = TelemetryLog()
    for reading in readings(*({"ecc_uncorrected": count} for count in range(5000))):
        log.add([reading])
    [card] = judge_cards(session(case(), telemetry=log.readings)).named
    assert card.findings[0].message.startswith("4,999 uncorrected") and len(log.readings) < 4000


def test_cards_are_counted_and_not_devices():
    one = node(0, cards=3, apis=("cuda", "vulkan"), step=100)
    one.devices += [
        device("opencl:0", "node0", kind="cpu"),
        device("vulkan:9", "node0", kind="integrated", pci="0000:00:02.0"),
        *(device(f"webgpu:{number}", "node0", "NVIDIA H200") for number in range(3)),
        unlisted_device("opencl", "node0"),
    ]
    nameless = replace(one, devices=[replace(each, uuid=None, pci=None) for each in one.devices])
    partitions = replace(one, devices=[replace(each, pci="0000:01:00.0") for each in one.devices[:6]])
    for each in (one, nameless, partitions):
        assert (merged([each], 3).status, merged([each], 4).status) == ("pass", "fail")


def test_an_integrated_gpu_does_not_make_up_for_a_card_that_skipped_everything():
    devices = [device(pci="0000:01:00.0"), device("vulkan:1", kind="integrated", pci="0000:00:02.0")]
    run = session(case(status="skip"), case(device="vulkan:1"), devices=devices)
    assert named(merged([run], 1)) == [("a", "vulkan:0", ["MISSING"])]


def test_each_part_keeps_the_number_that_it_asked_for():
    small, large = node(0, cards=4, step=100), node(1, cards=7, step=100)
    small.options["expect_gpus"], large.options["expect_gpus"] = 4, 8
    assert named(merged([merged([small, large]), node(2, cards=1)])) == [("node1", None, ["MISSING"])]
    assert merged([small, large], 4).ok


def test_a_namesake_does_not_make_up_for_a_node_without_cards():
    bare = session(case(host="node0", device="opencl:0"), devices=[device("opencl:0", "node0", kind="cpu")])
    assert named(merged([node(0, step=100), bare], 8)) == [("node0#2", None, ["MISSING"])]


@pytest.mark.parametrize("expect_gpus", [None, 8])
def test_another_run_does_not_make_up_for_a_card_that_was_missing(expect_gpus):
    whole, short = node(0, step=100), node(0, cards=7, step=100)
    whole.options["expect_gpus"] = short.options["expect_gpus"] = 8
    assert named(merged([whole, short], expect_gpus)) == [("node0#2", None, ["MISSING"])]
    assert named(merged([short, short, whole], expect_gpus)) == [("node0", None, ["MISSING"])]
    assert merged([whole, short], 7).ok


def test_a_run_fails_for_want_of_cards(project, cpu_opencl):
    project.workload()
    run = project.run(quick=True, devices=(cpu_opencl,), expect_gpus=2)
    assert ([each.status for each in run.cases], run.status) == (["pass"], "fail")
    assert "2 cards are missing: 0 of 2" in repr(run)
    with pytest.raises(InputError, match="expect-gpus"):
        project.plan(expect_gpus=0)


def test_a_node_with_no_device_at_all_still_reports_its_missing_cards(project):
    project.workload()
    # On a machine with a card, a selector that matches nothing stays an error.
    if any(each.is_hardware for each in project.engine.discover().devices):
        with pytest.raises(NoDeviceError):
            project.plan(devices=("no such card",), expect_gpus=8)
    else:
        run = project.run(quick=True, devices=("no such card",), expect_gpus=8)
        assert [problems for _, _, problems in named(merged([node(0), run]))] == [["MISSING"]]


@pytest.fixture
def xid_queue(monkeypatch):
    """No driver here can be made to raise an Xid. An entry is a code, or an error of NVML's."""
    queue, answers = [], {"Count": 1, "HandleByIndex": "card", "UUID": "aa" * 16, "TotalEccErrors": 0}
    answers |= {"CurrPcieLinkGeneration": 4, "CurrPcieLinkWidth": 8}
    answers |= {"MaxPcieLinkGeneration": 5, "MaxPcieLinkWidth": 16}

    def wait(events, milliseconds):
        assert registered == [("card", pynvml.nvmlEventTypeXidCriticalError, events)] and milliseconds
        if isinstance(entry := queue.pop(0) if queue else pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT), int):
            return pynvml.c_nvmlEventData_t(eventType=pynvml.nvmlEventTypeXidCriticalError, eventData=entry)
        raise entry

    registered = []
    fakes = {f"nvmlDeviceGet{name}": lambda *_, answer=answer: answer for name, answer in answers.items()}
    fakes |= {"nvmlInit": list, "nvmlShutdown": list, "nvmlEventSetCreate": SimpleNamespace}
    fakes |= {"nvmlEventSetWait_v2": wait, "nvmlEventSetFree": lambda _: registered.clear()}
    for name, fake in (fakes | {"nvmlDeviceRegisterEvents": lambda *given: registered.append(given)}).items():
        monkeypatch.setattr(pynvml, name, fake)
    yield queue
    assert not registered


def test_an_xid_in_a_runs_last_moment_is_recorded(xid_queue):
    samples = []
    sampler = Sampler([device(uuid="aa" * 16)], samples.append, interval=60)
    sampler.await_first()
    xid_queue += [94, 48, 94]
    sampler.close()
    assert [card.xids for _, card in samples] == [(), (48, 94)]
    assert (samples[0][1].pcie, samples[0][1].pcie_max) == (Link(4, 8), FULL)


@pytest.mark.parametrize(("error", "xids"), [("GPU_IS_LOST", (79,)), ("UNKNOWN", None)])
def test_a_wait_that_fails_is_not_silence(xid_queue, error, xids):
    monitor = Monitor([device(uuid="aa" * 16)])
    xid_queue.append(pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{error}")))
    assert [monitor.sample(second)[1].xids for second in range(2)] == [xids, xids]
    monitor.close()


@pytest.mark.gpu
def test_a_real_card_is_counted_once_and_fully_checked(project):
    if not (cards := discovered("cuda")):
        pytest.skip("no NVIDIA card")
    run = project.run("matmul", soak=8, expect_gpus=len(cards))
    fleet = judge_cards(run)
    assert run.ok and fleet.sizes == [len(cards)], run
    for card in fleet.cards:
        assert {"ECC errors", "Xid events", "throttling", "PCIe link"}.isdisjoint(card.unchecked)
