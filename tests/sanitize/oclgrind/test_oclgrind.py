"""Where gpuwatch adds to what Oclgrind says, or overrules it."""

import pytest

from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning.plan import Job
from gpuwatch.workloads.spec import CaseSpec
from tests.support import require_program

# The body starts on line 3 if there is nothing above the kernel.
KERNEL = """\
{above}kernel void k(global float *x, global float *y, global float *tmp, global int *count, int n) {{
int t = get_local_id(0), g = get_group_id(0), i = get_global_id(0), last = get_num_groups(0) - 1;
{body}
}}
"""
WORKLOAD = """
n = case.size
x, y, tmp = case.input("x", case.draw(n)), case.output("y", n), case.scratch("scratch", 128)
WRITES
case.launch("k.cl", x, y, tmp, case.inout("count", np.zeros(1, np.int32)), n, threads=n)
case.expect(y, lambda x: x)
"""
LOCAL, GLOBAL = "barrier(CLK_LOCAL_MEM_FENCE);", "mem_fence(CLK_GLOBAL_MEM_FENCE);"
COPY = "if (i < n) y[i] = x[i];"
PARTLY_FILLED = f"local float s[64]; if (i < n) s[t] = x[i]; {LOCAL}"


@pytest.fixture
def sanitize(project):
    require_program("oclgrind", "oclgrind")

    def run(*lines, above="", writes=""):
        project.write("k.cl", KERNEL.format(above=above, body="\n".join(lines)))
        project.workload(WORKLOAD.replace("WRITES", writes), "sizes=[70]")
        plan = project.engine.plan(RunOptions(("w.py",), ("opencl",), sessions=None, quick=True))
        plan.jobs = [
            Job(plan.jobs[0].device, CaseSpec(plan.catalog.workloads[0], 70, 1, "normal", {}, sanitize=True))
        ]
        (case,) = project.engine.run(plan).cases
        return case

    return run


def only(findings):
    (finding,) = findings
    return finding.kind, sorted(place.line for place in (finding.location, *finding.related)), finding.message


def test_a_race_names_its_variable_its_threads_and_the_barriers_around_it(sanitize):
    case = sanitize("local int s[64];", LOCAL, "s[t] = t;", "tmp[i] = s[t ^ 1];", LOCAL, COPY)
    kind, lines, message = only(case.findings)
    assert (kind, lines) == ("race", [5, 6])
    assert "Thread 0 of group 0 writes shared `s[0]` on line 5, and thread 1 of group 0 reads it" in message
    assert "after the one on line 4 and before the one on line 7" in message


def test_a_barrier_with_the_wrong_fence_is_pointed_out(sanitize):
    message = only(sanitize("tmp[i] = t;", LOCAL, "if (i < n) y[i] = tmp[i ^ 1];").findings)[2]
    assert "(the buffer 'scratch')" in message
    assert "The barrier on line 4 lacks CLK_GLOBAL_MEM_FENCE." in message


def test_a_misused_asynchronous_copy_is_the_kernels_defect(sanitize):
    copy, wait = (
        "local float s[2]; event_t e = async_work_group_copy(s, x, 2, 0);",
        "wait_group_events(1, &e);",
    )
    kind, lines, message = only(sanitize(copy, LOCAL, COPY).findings)
    assert (kind, lines) == ("race", [3]) and "wait_group_events()" in message
    kind, lines, message = only(sanitize(copy.replace("x,", "x + t,"), wait, COPY).findings)
    assert (kind, lines) == ("divergent_barrier", [3]) and "the same arguments" in message
    twice = sanitize(copy, wait, wait, COPY)
    assert (twice.status, only(twice.notes)[:2]) == ("pass", ("race", [5]))


def test_a_defect_in_a_header_is_located_there(sanitize, project):
    project.write("shift.h", "float before(global const float *p, int i) {\n    return p[i - 1];\n}\n")
    (finding,) = sanitize("if (i < n) y[i] = before(x, i);", above='#include "shift.h"\n').findings
    assert (finding.kind, str(finding.location), finding.buffer) == ("out_of_bounds", "shift.h:2", "x")
    assert "`x[-1]`" in finding.message


def test_a_cast_to_a_wider_type_is_misaligned(sanitize):
    case = sanitize(COPY, "if (!i) tmp[0] = dot(*(global const float4 *)(x + 1), 1.0f);")
    assert only(case.findings)[:2] == ("misaligned", [4])


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        (["tmp[g] = 1;", GLOBAL, "int ticket = atomic_inc(count);"], "pass"),
        (["tmp[g] = 1;", "int ticket = atomic_inc(count);"], "fail"),
        ([GLOBAL, "int ticket = atomic_inc(count);", "tmp[g] = 1;"], "fail"),
        (["tmp[g] = 1;", GLOBAL, "atomic_inc(&mine);", "int ticket = g;"], "fail"),
        (["tmp[g] = 1;", GLOBAL, "if (n) atomic_inc(count);", "int ticket = g;"], "fail"),
        (["tmp[g] = 1;", GLOBAL, "int ticket = (int)atomic_inc(count);"], "pass"),
    ],
    ids=["fence and atomic", "no fence", "written too late", "a local atomic", "an ignored atomic", "a cast"],
)
def test_only_a_fence_and_an_atomic_order_two_groups(sanitize, steps, status):
    start = f"local int mine; {COPY} if (t) return; mine = 0;"
    case = sanitize(start, *steps, "if (ticket == last) tmp[64] = tmp[0];")
    assert (case.status, only([*case.findings, *case.notes])[0]) == (status, "race")


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        (["if (!i) *count = 0;", "barrier(CLK_GLOBAL_MEM_FENCE);", "tmp[i] = atomic_inc(count);"], "fail"),
        (["if (t) return;", "int ticket = atomic_inc(count);", "if (ticket == last) *count = 0;"], "pass"),
        (["if (t) return;", "int ticket = atomic_inc(count);", "if (ticket == 0) *count = 0;"], "fail"),
    ],
    ids=["cleared at the start", "reset by the last", "reset by the first"],
)
def test_only_the_last_group_may_clear_a_counter(sanitize, lines, status):
    case = sanitize(COPY, *lines)
    assert (case.status, only([*case.findings, *case.notes])[0]) == (status, "race")


def test_an_index_beyond_a_row_is_not_given_as_the_rows(sanitize):
    message = only(sanitize(COPY, "int r[9][2];", "r[0][n / 35] = 1;").findings)[2]
    assert "`r` on line 5, outside its bounds. One of its indices is 2, into an array of 2." in message


def test_a_read_may_seed_a_compare_and_swap_but_not_follow_an_atomic(sanitize):
    swap = "int old; do {", "old = *count;", "} while (atomic_cmpxchg(count, old, old + 1) != old);"
    case = sanitize(COPY, *swap)
    assert (case.status, only(case.notes)[0]) == ("pass", "race")
    assert only(sanitize(COPY, "atomic_max(count, i);", "tmp[i] = *count;").findings)[:2] == ("race", [4, 5])


def test_an_unwritten_value_fails_only_if_a_result_depends_on_it(sanitize):
    dropped = sanitize(PARTLY_FILLED, "float v = fmax(s[t], s[t]);", "if (i < n) y[i] = v;")
    assert (dropped.status, only(dropped.notes)[:2]) == ("pass", ("uninitialized", [4]))
    kind, lines, message = only(
        sanitize(PARTLY_FILLED, "float v = fmax(s[t], s[63]);", "if (i < n) y[i] = v;").findings
    )
    assert (kind, lines) == ("uninitialized", [4])
    assert "comes from shared `s`" in message


def test_what_the_host_writes_of_a_buffer_counts_as_written_and_the_rest_does_not(sanitize):
    writes = "case.write(tmp, [1.0], at=3)\ncase.write(tmp, [1.0], at=9)"
    assert sanitize("if (i < n) y[i] = tmp[3] + tmp[9];", writes=writes).status == "pass"
    assert only(sanitize("if (i < n) y[i] = tmp[4];", writes=writes).findings)[:2] == ("uninitialized", [3])


def test_an_unwritten_value_is_found_although_following_it_crashes_oclgrind(sanitize):
    joined = "float2 pair = t; float4 v = (float4)(pair, pair);"
    half_a_word = "if (i < n - 1) y[i] = s[t] + v.w; else if (i < n) ((global short *)y)[2 * i] = 1;"
    assert sanitize(PARTLY_FILLED, joined, half_a_word).status == "pass"
    case = sanitize(PARTLY_FILLED, joined, "if (i < n) y[i] = s[63] + v.w;")
    assert [finding.kind for finding in case.findings] == ["uninitialized"]


def test_a_case_with_large_buffers_is_not_checked(sanitize):
    case = sanitize(COPY, writes="tmp = case.scratch('large', 1 << 21)")
    assert (case.status, [note.kind for note in case.notes]) == ("skip", ["not_checked"])
    assert "its buffers take 8 MiB, and the limit is 4 MiB" in case.reason


def test_a_kernel_that_only_the_device_compiles_is_not_checked(sanitize):
    case = sanitize("#ifdef __SPIR__", "no such thing;", "#endif", COPY)
    assert (case.status, case.not_run, case.findings) == ("skip", True, [])
    assert [note.kind for note in case.notes] == ["not_checked"]
    assert "Oclgrind cannot run the kernel (k.cl:4" in case.reason
