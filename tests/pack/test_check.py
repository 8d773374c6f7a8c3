"""`gpushim pack check`, which needs no GPU."""

import json

import nvcc
import pytest
import shimmed
from client import kernels
from packing import NVRTC, PROGRAMS, code, host, machine_code, pack
from places import GPUSHIM


def check(given, against, *options):
    command = GPUSHIM, "pack", "check", given, "--against", against, *options
    return shimmed.run(*command, preload=None, env=NVRTC)


def statuses(done):
    kernels = json.loads(done.out)["kernels"]
    return {kernel["name"]: kernel["status"] for kernel in kernels if "_Z" not in kernel["name"]}


@pytest.mark.parametrize("options", [[], ["--gpu", "P100", "--driver", "12.4"]])
def test_a_complete_donor_gives_0_and_cubs_kernels_are_counted_apart(options):
    done = check(code("plain", *nvcc.ptx_for(75)), machine_code("plain"), "--json", *options)
    counts = json.loads(done.out)["counts"]
    assert (done.status, counts["cub"]["replaced"], counts["other"]["replaced"]) == (0, 2, 4)


def test_the_signatures_that_are_missing_are_listed_and_give_1(tmp_path):
    pack(tmp_path, {"match": "cub::*", "source": PROGRAMS / "plain.cu"}, host("triple", "triple"))
    done = check(tmp_path, machine_code("plain"), "--gpu", "sm_90")
    assert done.status == 1
    assert done.out.split("\n\n")[0].splitlines() == [
        "Missing",
        "  void (anonymous namespace)::add<5>(int*, int)",
        "  architecture, with parameters of 8, 4 bytes",
        "  negate, with parameters of 8, 4 bytes",
    ]


def test_a_refusal_has_its_reason(tmp_path):
    pack(tmp_path, {"match": "triple", "source": "a.cu"}, a="__global__ void triple(int*) {}")
    done = check(tmp_path, machine_code("plain"))
    assert (
        done.status == 1
        and f"Refused: {tmp_path}/a.cu: its parameters have another layout" in done.out
    )


def test_kernels_that_run_on_the_gpu_need_nothing_but_one_that_is_spelled_out_is_tried(tmp_path):
    pack(tmp_path, {"match": "cast_f32_bf16", "donor": code("plain", *nvcc.ptx_for(80))})
    done = check(tmp_path, machine_code("plain"), "--gpu", "sm_75", "--json")
    # The program hears the truth, so PTX for sm_80 is not lowered.
    assert statuses(done) == {
        **dict.fromkeys(("architecture", "negate", "triple"), "runs"),
        "cast_f32_bf16": "refused",
    }


def test_a_kernel_that_lowering_refuses_is_missing(tmp_path):
    pack(tmp_path, host("stub_from_sm_90", "triple"))
    found = statuses(
        check(tmp_path, kernels("fatbin", *nvcc.ptx_for(90)), "--gpu", "sm_61", "--json")
    )
    assert [found[name] for name in ("needs_clusters", "stub_from_sm_90", "architecture")] == [
        "missing",
        "replaced",
        "runs",
    ]


def test_input_that_cannot_be_read_gives_2_and_is_named(tmp_path):
    pack(tmp_path, {"match": "unused", "source": "gone.cu"})
    good = machine_code("plain")
    for arguments, word in [
        ((tmp_path, good), "gone.cu"),
        ((tmp_path / "nowhere", good), "nowhere"),
        ((good, PROGRAMS / "plain.cu"), "plain.cu"),
        ((good, good, "--gpu", "fast"), "--gpu fast"),
    ]:
        done = check(*arguments)
        assert (done.status, done.out) == (2, "") and word in done.err
