"""The command line, run as a user would."""

import json
import os
import pty
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import gpuwatch as gw
from gpuwatch.model.devices import DeviceInfo
from tests.project import DOUBLING, STANDARD
from tests.support import GPUWATCH, environment, gpuwatch, require_api

WRONG = "if (i < n) y[i] = 3 * x[i];"


def test_a_pass_prints_plain_lines_and_saves_a_report(project):
    project.kernel('if (i < n) y[i] = 2 * x[i]; if (i == 0) printf("driver noise");')
    project.workload(DOUBLING + "print('workload noise')")
    finished = gpuwatch(
        "run", "w.py", "--size", "1k,7", "--seed", "1", "--pattern", "normal", "--junit", "j.xml"
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "noise" not in finished.stdout and "\x1b" not in finished.stdout
    assert "size=1024 seed=1 normal" in finished.stdout and "PASS: 2 passed" in finished.stdout
    (report,) = (project.folder / "sessions").iterdir()
    assert gw.load(report).ok and str(project.folder) not in report.read_text()
    assert 'tests="2"' in (project.folder / "j.xml").read_text()


def test_a_failing_workload_is_reported_once(project):
    project.kernel(WRONG)
    project.workload()
    finished = gpuwatch("run", "w.py")
    assert finished.returncode == 1
    assert [finished.stdout.count(words) for words in ("FAIL w.py::w", "Repeat: ", "Would pass")] == [1, 1, 1]


def test_a_test_that_proves_little_says_so(project):
    project.workload(STANDARD + "case.expect(y, lambda x: 2 * x, rtol=0.4)")
    assert "proves little" in gpuwatch("run", "w.py").stdout


def test_users_text_stays_text(project):
    project.workload("case.skip('[bold]out[i] \\x1b[31m')")
    finished = gpuwatch("run", "w.py", "--quick")
    assert finished.returncode == 3 and "NOTHING WAS VALIDATED" in finished.stdout
    assert "[bold]out[i] \\x1b[31m" in finished.stdout and "\x1b" not in finished.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run", "--size", "1e12"], 2, "above the limit"),
        (["run", "--seed", "0..999999", "--size", "1,2,3", "reduce"], 2, "the limit is 2,000,000"),
        (["run", "--pattern", "larg"], 2, "Did you mean 'large'"),
        (["run", "--shard", "0/2"], 2, "K from 1"),
        (["run", "--rtol", "nan"], 2, "finite"),
        (["run", "--sise", "4"], 2, "--size"),
        (["run", "--circuit", "c.csv", "--size", "4"], 2, "fixes the size"),
        (["run", "circuit_rate", "--circuit", "absent.csv"], 2, "absent.csv"),
        (["run", "w.py", "--circuit", "w.py"], 2, "reads a circuit"),
        (["run", "w.py", "--device", "no such card"], 3, "no device matches"),
        (["run", "w.py", "--quick", "--json", "w.py/report.json"], 2, "Cannot write"),
        (["run", "--json", "a", "--junit", "./a"], 2, "both name a"),
        (["run", "--json", "w.py"], 2, "would overwrite w.py"),
        (["devcies"], 2, "Did you mean 'devices'"),
        ([], 2, "gpuwatch run"),
    ],
)
def test_refusals(project, arguments, status, cause):
    project.workload()
    finished = gpuwatch(*arguments)
    assert finished.returncode == status and cause in finished.stderr and "Traceback" not in finished.stderr


def test_require_gpu_never_passes_on_a_cpu_driver(project):
    project.workload()
    finished = gpuwatch("run", "w.py", "--quick", "--require-gpu")
    assert finished.returncode == (3 if require_api("opencl").kind == "cpu" else 0)


def test_a_node_without_cards_fails_and_gets_the_remedy_on_a_line_of_its_own(project):
    finished = gpuwatch("run", "welford", "--device", "cuda", "--expect-gpus", 1, CUDA_VISIBLE_DEVICES="")
    assert finished.returncode in (1, 3)  # 3 where another API still has the card.
    assert "no device matches 'cuda'" in finished.stderr and "\\n" not in finished.stderr


def test_a_circuit_file_sets_the_size_and_the_info(project):
    project.write("c.csv", "pre,post,type,synapses\na,b,chemical,2\nb,c,chemical,5\nc,a,electrical,1\n")
    arguments = ["circuit_rate", "circuit_lif", "plasticity", "--circuit", "c.csv", "--device", "opencl"]
    assert gpuwatch("run", *arguments, "--json", "r.json").returncode == 0
    session = gw.load("r.json")
    assert "c.csv" in session.sources
    for case in session.cases:
        assert (case.size, case.info["neurons"], case.info["synapses"]) == (3, 3, 2)
        assert case.info["weight_sum"] == pytest.approx(0.09 + 0.15)


def test_flags_override_the_environment_which_overrides_the_project(project):
    project.workload()
    project.write(
        "pyproject.toml", '[tool.gpuwatch]\ntargets = ["w.py"]\nsize = [5]\nquick = true\nsessions = "out"'
    )
    (project.folder / "below").mkdir()

    def size(*arguments, **env):
        gpuwatch("run", "--json", project.folder / "r.json", *arguments, cwd="below", **env)
        return [case.size for case in gw.load("r.json").cases]

    assert [size(), size(GPUWATCH_SIZE="6"), size("--size", "7", GPUWATCH_SIZE="6")] == [[5], [6], [7]]
    assert len(list((project.folder / "out").iterdir())) == 3


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("strikt = true", "Did you mean 'strict'"),
        ("strict = 'yes'", "true or false"),
        ("size = [", "cannot be read"),
    ],
)
def test_bad_project_defaults(project, table, cause):
    project.write("pyproject.toml", f"[tool.gpuwatch]\n{table}")
    finished = gpuwatch("run")
    assert finished.returncode == 2 and "pyproject.toml" in finished.stderr and cause in finished.stderr


def test_a_terminal_gets_a_progress_bar_instead_of_a_line_per_case(project):
    project.workload()
    screen, terminal = pty.openpty()
    process = subprocess.Popen([*GPUWATCH, "run", "w.py"], stdout=terminal, env=environment(TERM="xterm"))
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as stream, pytest.raises(OSError):
        while True:
            shown += stream.read(4096)
    assert process.wait() == 0 and "━" in shown.decode() and "seed=" not in shown.decode()


def test_a_reader_that_leaves_does_not_cost_the_report(project):
    project.workload()
    command = [*GPUWATCH, "run", "w.py", "--json", "r.json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment()
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0) and gw.load("r.json").ok


def test_rerun_in_another_checkout_says_what_changed(project, tmp_path_factory):
    project.kernel("if (i < n / 4 * 4) y[i] = 2 * x[i];")
    project.workload(options="sizes=[8], params={'tile': [2]}")
    before = project.run(json="before.json", params={"tile": (3,)}, rtol=1e-4)
    project.kernel()
    elsewhere = shutil.copytree(project.folder, tmp_path_factory.mktemp("other") / "checkout")
    shutil.rmtree(project.folder / "sessions", ignore_errors=True)
    for flags, wanted in (([], before.cases), (["--failed"], [case for case in before.cases if case.failed])):
        finished = gpuwatch("rerun", "before.json", *flags, "--json", "after.json", cwd=elsewhere)
        after = gw.load(elsewhere / "after.json")
        assert finished.returncode == 0 and finished.stderr == "k.cl has changed since that run.\n"
        assert [case.key for case in after.cases] == [case.key for case in wanted]
        assert after.cases[0].tensors[0].rtol == 1e-4


def test_devices_and_list(project):
    listing = json.loads(gpuwatch("devices", "--json").stdout)
    apis = {entry["api"] for entry in listing["devices"] + listing["unavailable"]}
    assert apis == {"vulkan", "opencl", "webgpu", "cuda"}
    assert all(device["name"] and device["limits"]["max_buffer_bytes"] > 0 for device in listing["devices"])
    assert all(entry["reason"] and entry["remedy"] for entry in listing["unavailable"])
    assert listing["devices"][0]["name"] in gpuwatch("devices").stdout
    project.workload(options="sizes=[1 << 20]")
    assert gpuwatch("list", "w.py").stdout.splitlines()[1].split() == [
        "w.py::w",
        "opencl",
        "1048576",
        "30",
        "8.03",
        "MiB",
    ]


def test_version_help_and_completion():
    assert gpuwatch("--version").stdout == f"gpuwatch {gw.__version__}\n"
    assert "Examples:" in gpuwatch("run", "--help").stdout
    completed = gpuwatch(
        _GPUWATCH_COMPLETE="bash_complete", COMP_WORDS="gpuwatch run --pattern la", COMP_CWORD="3"
    )
    assert completed.stdout == "plain,large\n"


def test_the_main_process_loads_no_driver_no_textual_and_no_workload(project):
    project.workload(top="import colorsys")
    script = (
        "import sys, gpuwatch as gw; assert gw.run('w.py', quick=True).ok;"
        "print({'vulkan', 'pyopencl', 'wgpu', 'cuda', 'textual', 'colorsys'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True) == "set()\n"


def test_opencl_works_without_a_writable_home(project):
    project.workload()
    finished = gpuwatch("run", "w.py", "--quick", HOME="/proc/none", XDG_CACHE_HOME="")
    assert finished.returncode == 0, finished.stdout


def test_a_failure_that_has_no_device_here_keeps_a_rerun_from_passing(project):
    project.workload(DOUBLING.replace("KERNEL", "gw.Kernel('k.cl', 'k.cu')"))
    session = project.run(quick=True, devices=("opencl",))
    absent = DeviceInfo("cuda:0", "cuda", "Elsewhere", "discrete", "", host="ci")
    session.devices.append(absent)
    session.cases.append(replace(session.cases[0], host="ci", device=absent.id, status="fail"))
    session.save("ci.json")
    finished = gpuwatch("rerun", "ci.json", "--json", "r.json", CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 3 and "not repeated: no cuda device is here" in finished.stdout
    assert (gw.load("r.json").status, dict(gw.load("r.json").counts())) == (
        "incomplete",
        {"skip": 1, "pass": 1},
    )
