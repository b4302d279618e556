"""Correct image kernels pass, and each planted fault is caught and named, in each language."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuwatch.comparison.pictures import for_a_report
from gpuwatch.report.exports.page import render
from gpuwatch.report.summary import Summary
from tests.project import kinds
from tests.support import require_program


def told(case):
    lines = [line for tensor in case.tensors for line in tensor.diagnosis]
    return " ".join([case.reason, *(each.message for each in case.findings), *lines])


def test_every_filter_and_address_mode_passes_with_a_card_s_coarse_weights(run_images, image_api):
    cases = run_images(image_api, "sampling", "references").cases
    assert [(case.params, told(case)) for case in cases if case.status != "pass"] == []
    assert len(cases) == 24


def test_references_see_what_the_kernel_sees_or_the_format_is_a_skip(run_images, image_api):
    cases = {case.params["format"]: case for case in run_images(image_api, "conversions").cases}
    assert cases["bgra8unorm"].status == "pass"
    for format, case in cases.items():
        assert case.status == "pass" or (case.state == "skip" and f"image of {format}" in case.reason)


def test_planted_faults_are_caught_and_named(run_images, image_api):
    says = {
        ("faults", "last_row"): "Only row 12, the last, is wrong",
        ("faults", "no_centre"): "shifted by half a texel",
        ("faults", "bgra"): "The red and blue channels are swapped",
        ("faults", "opaque"): "Only the alpha channel is wrong",
        ("faults", "truncated"): "truncated and not rounded",
        ("faults", "dimmed"): "times their expected values",
        ("faults", "one_step"): "too high by 0.0039",
        ("faults", "flipped"): "upside down",
        ("wrong_sampler", "nearest"): "a nearest filter stands for a linear one",
        ("wrong_sampler", "linear"): "Its linear filter blends",
        ("wrong_sampler", "repeat"): "Only the last row and the last column are wrong",
        ("two_passes", "dimmed"): "times their expected values",
        ("two_passes", "last_row"): "rows",
        ("steps", "one_step"): "too high by 0.0039",
    }
    cases = run_images(image_api, "faults", "wrong_sampler", "two_passes", "steps").cases
    for case in cases:
        key = case.workload, case.params["fault"]
        assert case.status == ("pass" if key[1] == "none" else "fail"), (key, told(case))
        assert says.get(key, "") in told(case)
        if key[1] == "dimmed":  # The texels give the factor no more finely than their step.
            assert float(re.search(r"about (\S+) times", told(case))[1]) == pytest.approx(0.9, abs=1 / 255)
        assert ("unwritten" in kinds(case.findings)) == (key == ("faults", "last_row"))
    assert {(case.workload, case.params["fault"]) for case in cases} > says.keys()


def test_common_mistakes_are_named(run_images):
    says = {
        "bgr": "the red and blue channels of 'src' swapped",
        "neighbour": "a texel of 'src' beside the reference's",
        "in_steps": "The reference reaches 255, and was clamped",
        "unwritten": "from middle[11, 0, 0]: never written",
    }
    cases = {case.params["mistake"]: case for case in run_images("vulkan", "mistakes").cases}
    for mistake, words in says.items():
        assert cases[mistake].status == "fail" and words in told(cases[mistake]), told(cases[mistake])
    assert [mistake for mistake, case in cases.items() if "weak" in kinds(case.notes)] == ["saturated"]


def test_a_filter_may_round_the_product_of_its_weights(run_images):
    (case,) = run_images("vulkan", "rounded_products").cases
    assert case.status == "pass", told(case)


def test_a_filter_excuses_nothing_in_a_result_that_owes_its_image_nothing(run_images):
    right, wrong = sorted(run_images("vulkan", "two_results").cases, key=lambda case: case.params["gain"])
    assert (right.status, wrong.status) == ("pass", "fail"), told(right)
    assert [tensor.name for tensor in wrong.tensors if tensor.wrong] == ["scaled"]


def test_a_buffer_as_the_reference_brings_its_own_allowance(run_images):
    cases = run_images("vulkan", "buffer_as_reference").cases
    for case in cases:
        assert case.status == ("pass" if case.params["fault"] == "none" else "fail"), (
            case.params,
            told(case),
        )
    assert len(cases) == 4


def test_another_kernel_s_linear_sampler_excuses_nothing(run_images):
    (case,) = run_images("opencl", "beside_a_filter").cases
    assert "truncated and not rounded" in told(case)


def test_a_difference_of_samples_and_hlsl_s_image_without_a_format(run_images):
    cases = run_images("vulkan", "difference", "hlsl").cases
    for case in cases:
        correct = case.params.get("gain", case.params.get("white")) == 1
        assert case.status == ("pass" if correct else "fail"), (case.params, told(case))
    assert len(cases) == 10


def test_hlsl_may_hand_an_image_to_a_function(run_images):
    (case,) = run_images("vulkan", "hlsl_helper").cases
    assert case.status == "pass", told(case)


def test_hlsl_s_images_have_only_the_formats_that_it_states(run_images):
    cases = {case.params["how"]: case for case in run_images("vulkan", "hlsl_formats").cases}
    assert "image of rgba16float): the formats differ" in told(cases.pop("misstated"))
    assert [case.status for case in cases.values()] == ["pass"] * 3, list(map(told, cases.values()))


def test_a_depth_texture_holds_its_floats_exactly(run_images):
    right, wrong = sorted(run_images("webgpu", "depth").cases, key=lambda case: case.params["row"])
    assert (right.status, wrong.status) == ("pass", "fail"), told(right)
    assert "row 0" in told(wrong)


def test_many_passes_may_round_the_same_way_and_the_pass_is_called_weak(run_images):
    (case,) = run_images("vulkan", "fading").cases
    assert (case.status, kinds(case.notes)) == ("pass", {"weak"})


def test_a_wrong_format_shape_or_usage_shows_both_sides(run_images, image_api):
    both_sides = {
        "format": ("rgba16float", "image of rgba8unorm"),
        "sample_type": ("rgba8uint", "image of float"),
        "channels": ("(4, 6, 3)", "(height, width, 4)"),
        "shape": ("(2, 4, 6, 4)", "2-D image"),
        "buffer": ("the buffer 'src'", "takes an image"),
        "swapped": ("is an output", "sampled 2-D image"),
        "input": ("is an input", "write-only"),
        "no_sampler": ("it takes", "but got"),
        "values": ("-1.0", "from 0 to 255"),
    }
    # OpenCL's images have no format of their own, and a combined image has a sampler by default.
    del both_sides[{"opencl": "format", "vulkan": "no_sampler"}.get(image_api) or "values"]
    cases = run_images(image_api, "misuse", params={"misuse": tuple(both_sides)}).cases
    assert len(cases) == len(both_sides)
    for case in cases:
        assert (case.status, kinds(case.findings)) == ("error", {"interface"}), (case.params, told(case))
        assert all(side in told(case) for side in both_sides[case.params["misuse"]]), told(case)


def test_edge_shapes_and_probes_pass_and_a_failure_shrinks(run_images):
    options = {
        "dims": {},
        "probes": "warn",
        "shrink": 30.0,
    }
    cases = run_images("vulkan", "faults", params={"fault": ("last_row",)}, **options).cases
    correct = run_images("vulkan", "faults", params={"fault": ("none",)}, **options).cases
    assert not any(case.failed or case.fragile for case in correct)
    assert any(case.probe and case.status == "pass" for case in correct)
    assert [case.shrunk.dims for case in cases if case.shrunk] == [{"h": 1, "w": 1}]


def test_images_are_soaked(run_images, image_api):
    (case,) = run_images(image_api, "steps", params={"fault": ("none",)}, soak=0.2).cases
    assert case.status == "pass" and case.soak.iterations > 1 and not case.soak.failed


def test_sanitizing_says_that_it_left_the_images_out(run_images, image_api):
    if image_api == "opencl":
        require_program("oclgrind", "oclgrind")
    cases = run_images(image_api, "steps", params={"fault": ("none",)}, sanitize=True).cases
    sanitized = [case for case in cases if case.sanitize]
    assert sanitized and all(case.status == "pass" for case in cases), list(map(told, cases))
    for case in sanitized:
        assert any(note.kind == "not_checked" and "images: 'src'" in note.message for note in case.notes)


def test_a_failure_is_pictured_once_in_the_report_and_whole_on_request(run_images, tmp_path):
    session = run_images(
        "vulkan", "faults", params={"fault": ("last_row", "bgra")}, save_failures=str(tmp_path)
    )
    assert sum(bool(tensor.pictures) for case in session.cases for tensor in case.tensors) == 1
    assert "".join(render(Summary(session))).count('<img src="data:image/png;base64,') == 3

    saved = Path(next(case.saved for case in session.cases if case.params["fault"] == "last_row"))
    expected, actual, difference = (
        np.asarray(Image.open(saved.with_name(f"{saved.stem}-dst-{side}.png")))
        for side in ("expected", "actual", "difference")
    )
    assert np.array_equal(expected, np.rint(255 * np.load(saved)["input.src"][..., :3]))
    assert np.array_equal(actual[:-1], expected[:-1])
    assert (difference[-1, :, 0] > difference[-1, :, 1]).all() and not difference[:-1].any()


@pytest.mark.parametrize("shape", [(900, 700, 4), (3, 50, 200, 2), (70_000, 1), (5, 1, 1), (9,)])
def test_a_report_s_pictures_are_small_and_hold_the_first_wrong_texel(shape):
    expected = np.random.default_rng(0).random(shape)
    actual = expected.copy()
    actual.flat[-1] = np.nan
    pictures = for_a_report(expected, actual, np.isnan(actual), shape[-1] if shape[1:] else 1)
    assert len(pictures.expected + pictures.actual + pictures.difference) < 80_000
    difference = np.asarray(Image.open(io.BytesIO(base64.b64decode(pictures.difference))))
    assert (difference == (255, 0, 0)).all(axis=-1).sum() == 1
