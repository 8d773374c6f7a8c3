"""Run distilgpt2 in conda-forge's PyTorch on a simulated P100, without gpushim and with it."""

import sys

from steps import DEPS, HERE, build_folder, show, step


def main() -> None:
    build = build_folder(__doc__)
    simulated = [str(build / "simgpu"), "--gpu", "sm_60", "--driver", "12.9", "--libraries", "--"]
    program = [str(DEPS / "pytorch/bin/python"), "-B", str(HERE / "complete.py")]
    print("\nThe GPU here is SIMULATED, on the CPU: a Tesla P100 with a CUDA 12.9 driver.")
    print("conda-forge's PyTorch does have machine code for a P100. CUDA_FORCE_PTX_JIT=1 hides it,")
    print("and leaves PTX for sm_120, as in a build that has dropped this GPU.")
    print("The first run downloads the model (350 MB) from Hugging Face.")
    on_cpu = step("python complete.py cpu", [*program, "cpu"], {}, should_work=True, quiet=True)
    title = "CUDA_FORCE_PTX_JIT=1 python complete.py cuda"
    command = [*simulated, *program, "cuda"]
    on_gpu = show(build, command, title, {"CUDA_FORCE_PTX_JIT": "1"}, quiet=True)
    if on_gpu.splitlines()[-1] != on_cpu.splitlines()[-1]:
        sys.exit("\nThe tokens on the simulated GPU DO NOT match the CPU's.")
    print("\nThe tokens on the simulated GPU match the CPU's.")


if __name__ == "__main__":
    main()
