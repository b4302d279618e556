"""Whatever goes wrong around a kernel that is wrong in one case, no command ends in exit 0."""

import itertools
import random
import shutil
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import click
import pytest

import gpuwatch as gw
from gpuwatch.cli.main import cli
from gpuwatch.devices.errors import DeviceError, Failure
from gpuwatch.engine.engine import Engine
from gpuwatch.engine.workers.process import Worker
from gpuwatch.session.session import UNKNOWN_PLAN
from tests.session.samples import case, session
from tests.support import require_api, require_program, slow

SEEDS, FAULTS_PER_SEED = [0, *map(slow, [1, 2, 3])], 52

# Only `middle` is wrong: on OpenCL, at its largest size, which is also the one that is soaked.
WORKLOADS = """
from pathlib import Path
import gpuwatch as gw

def body(case, wrong):
    n, hang, spin = case.size, Path("hang"), 0
    if case.device.api == "opencl" and case.device.kind == "cpu" and hang.exists():
        left = int(hang.read_text())
        hang.write_text(str(left - 1))
        spin = int(left == 0)
    x = case.input("x", case.draw(n))
    y = case.output("y", n)
    case.launch(gw.Kernel("k.cl", "k.comp"), x, y, n, wrong, spin, threads=n)
    case.expect(y, lambda x: 2 * x)

sweep = gw.workload(sizes=[16, 64, 8], seeds=[1], patterns=["normal"], edges=[])

@sweep
def first(case):
    body(case, 0)

@sweep
def middle(case):
    body(case, 1)

@sweep
def last(case):
    body(case, 0)
"""
OPENCL = """
kernel void k(global const float *x, global volatile float *y, int n, int wrong, int spin) {
    int i = get_global_id(0);
    if (i < n) y[i] = (wrong && n == 64 ? 3 : 2) * x[i];
    while (spin) y[0] = 1;
}
"""
GLSL = """
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform P { int n; int wrong; int spin; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < n) y[i] = 2.0 * x[i]; }
"""


class Saboteur:
    """Runs commands in this process, on one warm engine, and strikes as some reply of a worker is awaited."""

    def __init__(self, engine, monkeypatch, seed):
        self.engine, self.rng = engine, random.Random(seed)
        self.struck = Counter()
        self.fault, self.countdown = None, itertools.repeat(1)
        reply = Worker.reply
        monkeypatch.setattr(Worker, "reply", lambda worker: self.strike(worker) or reply(worker))
        monkeypatch.setattr("gpuwatch.engine.engine.Engine", lambda *_: nullcontext(engine))

    def strike(self, worker):
        if next(self.countdown):
            return
        self.struck[self.fault] += 1
        if self.fault == "killed run":  # What SIGKILL would leave on the disk.
            shutil.copytree(".", "../at-death", ignore=shutil.ignore_patterns("*.tmp"))
        worker.kill()
        if self.fault == "lost device":  # No CPU driver can be made to lose its device.
            raise DeviceError(self.rng.choice([Failure.DEVICE_LOST, Failure.NO_DEVICE]), "planted")
        if self.fault in ("interrupt", "killed run"):
            raise KeyboardInterrupt

    def command(self, *arguments, to, sabotaged=True):
        """Return the exit status, and the report that the command left behind, which began as a pass."""
        for stale in (f"{to}.json", f"{to}.xml"):
            shutil.copyfile(f"passed{Path(stale).suffix}", stale)
        shutil.rmtree("sessions", ignore_errors=True)
        self.fault, self.countdown = None, itertools.repeat(1)
        if sabotaged and arguments[0] != "merge":
            self.arm()
        junit = [] if arguments[0] == "merge" else ["--junit", f"{to}.xml"]
        try:
            status = cli.main([*arguments, "--json", f"{to}.json", *junit], standalone_mode=False)
        except (click.Abort, KeyboardInterrupt):
            status = 130
        except gw.InputError:
            status = 2
        except DeviceError:  # It struck where a real worker raises none; the process would exit with 1.
            status = 1
        if Path("hang").exists():
            self.struck["hang"] += int(Path("hang").read_text()) < 0
            Path("hang").unlink()
        if (dead := Path("../at-death")).exists():
            for left in [*dead.glob("sessions/*.journal"), dead / f"{to}.json"][:1]:
                assert not gw.load(dead / f"{to}.json").ok
                gw.load(left).save(f"{to}.json")
            shutil.rmtree(dead)
        report = gw.load(f"{to}.json")
        if status and report.ok:  # A right shard had nothing to repeat, and its own results were written.
            assert "--failed" in arguments and report.cases == gw.load("in.json").cases
        elif junit and status:
            assert 'failures="0" errors="0"' not in Path(f"{to}.xml").read_text().splitlines()[1]
        return status, report

    def arm(self):
        self.fault = self.rng.choice(["killed worker", "hang", "lost device", "interrupt", "killed run"])
        if self.fault == "hang":
            Path("hang").write_text(str(self.rng.randrange(4)))
            return
        self.countdown = itertools.count(self.rng.randrange(self.rng.choice([6, 20])), -1)
        if self.rng.random() < 0.15:  # Devices are listed afresh, so that can be struck too.
            self.engine._discovery._found.clear()


def never_passes(saboteur, *arguments, to, **options):
    status, report = saboteur.command(*arguments, to=to, **options)
    assert status != 0 and not report.ok, (arguments, saboteur.fault, report)
    return report


@pytest.mark.hazard
@pytest.mark.parametrize("seed", SEEDS)
def test_no_fault_turns_a_wrong_kernel_into_exit_0(project, cpu_opencl, monkeypatch, seed):
    require_program("glslangValidator", "glslang-tools")
    if any(require_api(api).kind != "cpu" for api in ("vulkan", "opencl")):
        pytest.skip("it kills workers in mid-launch, so it runs only where there is no GPU")
    for name, text in {"w.py": WORKLOADS, "k.cl": OPENCL, "k.comp": GLSL}.items():
        project.write(f"work/{name}", text)
    monkeypatch.chdir("work")
    session(case()).save("passed.json")
    cli.main(["export", "passed.json", "--to", "passed.xml"], standalone_mode=False)
    run = ["run", "w.py", "--quiet", "--timeout", "0.3", "--shrink", "0"]
    with Engine() as engine, monkeypatch.context() as patches:
        saboteur = Saboteur(engine, patches, seed)
        rng, starts = saboteur.rng, itertools.cycle(["run", "merge", "soak"])
        while saboteur.struck.total() < FAULTS_PER_SEED:
            if (start := next(starts)) == "merge":
                for shard in "12":
                    saboteur.command(*run, "--shard", f"{shard}/2", to=shard)
                    if rng.random() < 0.5:
                        shutil.copyfile(f"{shard}.json", "in.json")
                        saboteur.command("rerun", "in.json", *rng.choice([[], ["--failed"]]), to=shard)
                parts = rng.choice(
                    [["1.json", "2.json"]] * 4 + [["1.json"], ["2.json"], ["1.json", "lost.json"]]
                )
                report = never_passes(saboteur, "merge", *parts, to="out")
            else:
                report = never_passes(saboteur, *run, *(["--soak", "0.1"] * (start == "soak")), to="out")
            for sabotaged in (True, True, False):
                if not report.sources:  # It died before it had a plan, so there is nothing to go on from.
                    break
                report.save("in.json")
                flags = rng.choice([[], ["--failed"]])
                report = never_passes(saboteur, "rerun", "in.json", *flags, to="out", sabotaged=sabotaged)
            else:  # Left in peace, it finds the fault, unless it kept an error in that very case.
                wrong = [each for each in report.cases if (each.workload, each.size) == ("middle", 64)]
                lost_track = report.plan == UNKNOWN_PLAN or any(not each.size for each in report.cases)
                assert lost_track or any(each.failed for each in wrong), report
    assert len(+saboteur.struck) == 5
