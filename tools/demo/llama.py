"""Run conda-forge's llama.cpp on a simulated P100, without gpushim and with it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import llama_model
from steps import DEPS, build_folder, show, step

PROGRAMS = DEPS / "llama.cpp" / "bin"
# No step of this model is a near tie, so rounding does not decide a token.
SEED, FEED_FORWARD, TOKENS, PROMPT = 27, 1024, "6", "hello"


def main() -> None:
    build = build_folder(__doc__)
    simulated = [str(build / "simgpu"), "--gpu", "sm_60", "--driver", "12.9", "--libraries", "--"]
    print("\nThe GPU here is SIMULATED, on the CPU: a Tesla P100 with a CUDA 12.9 driver.")
    print("conda-forge builds llama.cpp for sm_80 and later, with tensor cores that a P100 lacks.")
    print("The model is a small one in Q8_0 with random weights, so its text means nothing.")
    with tempfile.TemporaryDirectory() as scratch:
        half = llama_model.write(Path(scratch) / "f16.gguf", SEED, FEED_FORWARD)
        model = f"{scratch}/model.gguf"
        quantize = [
            *simulated,
            str(PROGRAMS / "llama-quantize"),
            "--pure",
            str(half),
            model,
            "Q8_0",
        ]
        subprocess.run(quantize, capture_output=True, check=True)

        command = [*simulated, str(PROGRAMS / "llama-simple"), "-m", model, "-n", TOKENS, PROMPT]
        title = f"llama-simple -m model.gguf -n {TOKENS} {PROMPT}"
        # As it aborts, llama.cpp would attach a debugger to itself.
        on_gpu = show(build, command, title, {"GGML_NO_BACKTRACE": "1"}, quiet=True)
        no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
        on_cpu = step(
            f"CUDA_VISIBLE_DEVICES= {title}", command, no_gpu, should_work=True, quiet=True
        )
    if on_gpu.splitlines()[-1] != on_cpu.splitlines()[-1]:
        sys.exit("\nThe tokens on the simulated GPU DO NOT match the CPU's.")
    print("\nThe tokens on the simulated GPU match the CPU's.")


if __name__ == "__main__":
    main()
