"""conda-forge's llama.cpp, whose oldest device code is PTX for sm_80, on simulated GPUs."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest
import shimmed
from llama import logits_program, write_model
from places import BUILD, SHIM, SOURCE, fetched

# By the size of a head. With these the best token leads by 0.3 at each step, in each format tested.
SEEDS, PROMPT, STEPS = {64: 55, 128: 88}, 20, 3
# Of logits that spread over about 6. The CPU quantises activations in other blocks than a GPU.
TOLERANCES = {"F16": 0.05, "Q8_0": 0.15, "Q4_K": 0.3}
# llama_logits MODEL on|off|default PROMPT STEPS reads PROMPT fixed tokens as one batch, with flash
# attention set so, then picks STEPS tokens greedily. It prints the logits of each step as a line.


def on(gpu):
    return f"--gpu {gpu} --driver 12.9 --libraries"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llama")


@pytest.fixture(scope="module")
def model(folder):
    @functools.cache
    def make(kind, feed_forward, head_size):
        path = folder / f"{kind}-{feed_forward}-{head_size}.gguf"
        if kind == "F16":
            return write_model(path, SEEDS[head_size], feed_forward, head_size)
        quantize = fetched("llama.cpp") / "bin/llama-quantize"
        command = quantize, "--pure", make("F16", feed_forward, head_size), path, kind, 1
        done = shimmed.run(*command, sim=on("none"), preload=None)
        assert done.status == 0, done.err
        return path

    return make


@pytest.fixture(scope="module")
def infer(folder, model):
    """Runs a model on a GPU, or on the CPU if that is "none"."""
    program = logits_program(folder)

    @functools.cache
    def run(kind, gpu, preload=None, flash="off", feed_forward=1024, head_size=64, **variables):
        command = program, model(kind, feed_forward, head_size), flash, PROMPT, STEPS
        variables["GGML_NO_BACKTRACE"] = 1
        return shimmed.run(*command, sim=on(gpu), preload=preload, env=variables)

    return run


def logits(done):
    assert done.status == 0, done.err[-2000:]
    return np.array([line.split() for line in done.out.splitlines()], float).reshape(STEPS, -1)


def assert_same_tokens(done, reference, tolerance):
    assert "offloaded 3/3 layers to GPU" in done.err
    found, expected = logits(done), logits(reference)
    assert found.argmax(1).tolist() == expected.argmax(1).tolist()
    assert np.abs(found - expected).max() <= tolerance


@pytest.mark.parametrize("kind", TOLERANCES)
def test_a_healthy_gpu_gives_the_cpu_s_tokens(infer, kind):
    assert_same_tokens(infer(kind, "sm_80"), infer(kind, "none"), TOLERANCES[kind])


@pytest.mark.parametrize("gpu", ["sm_61", "sm_70", "sm_75"])
def test_it_dies_alone_on_an_older_gpu(infer, gpu):
    done = infer("Q8_0", gpu)
    assert done.status != 0
    assert "CUDA error: no kernel image is available" in done.err


@pytest.mark.parametrize("gpu", ["sm_61", "sm_70", "sm_75"])
@pytest.mark.parametrize("kind", TOLERANCES)
def test_the_shim_gives_a_healthy_gpu_s_logits_exactly(infer, kind, gpu):
    done = infer(kind, gpu, SHIM)
    assert_same_tokens(done, infer(kind, "sm_80"), 0)
    assert "lower-target" in done.methods


@pytest.mark.parametrize("gpu", ["sm_61", "sm_70", "sm_75"])
def test_it_gives_the_same_tokens_with_flash_attention(infer, gpu):
    healthy = infer("Q4_K", "sm_80", flash="on")
    assert_same_tokens(infer("Q4_K", gpu, SHIM, flash="on"), healthy, TOLERANCES["Q4_K"])


def spilled(done):
    repairs = [event for event in done.of("repair") if event["method"] == "spill-shared"]
    return {re.search(r"(\w+)<", event["kernel"]["demangled"])[1] for event in repairs}


@pytest.mark.parametrize("kind", ["Q2_K", "Q4_K"])
@pytest.mark.parametrize("gpu", ["sm_61", "sm_75"])
def test_default_options_give_the_cpu_s_tokens_with_heads_as_wide_as_real_models_have(
    infer, gpu, kind
):
    wide = functools.partial(infer, kind, flash="default", head_size=128)
    done = wide(gpu, SHIM)
    assert_same_tokens(done, wide("none"), 0.5)
    assert_same_tokens(done, wide("sm_80"), 0.2)
    also = {"mul_mat_q"} if (gpu, kind) == ("sm_61", "Q2_K") else set()
    assert spilled(done) == {"flash_attn_ext_f16", *also}


def test_q2_k_gives_a_healthy_gpu_s_logits_exactly_on_pascal(infer):
    done = infer("Q2_K", "sm_61", SHIM, head_size=128)
    assert_same_tokens(done, infer("Q2_K", "sm_80", head_size=128), 0)
    assert spilled(done) == {"mul_mat_q"}


def test_llama_cpp_s_fused_feed_forward_overwrites_its_input_in_a_narrow_model(infer):
    """docs/internals/simgpu.md, "Real programs", explains this. It happens with no shim."""
    cpu = infer("F16", "none", feed_forward=256)
    unfused = infer("F16", "sm_80", feed_forward=256, GGML_CUDA_DISABLE_FUSION=1)
    fused = infer("F16", "sm_80", feed_forward=256)
    assert np.abs(logits(unfused) - logits(cpu))[0].max() <= TOLERANCES["F16"]
    assert np.abs(logits(fused) - logits(cpu))[0].max() > 0.5


def test_the_demo_dies_alone_and_gives_the_cpu_s_tokens_with_the_shim():
    fetched("llama.cpp")
    command = [sys.executable, "-B", SOURCE / "tools/demo/llama.py", BUILD]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\nCUDA error: no kernel image is available" in done.stdout
    assert "Repaired." in done.stdout
    assert done.stdout.endswith("GPU match the CPU's.\n")
