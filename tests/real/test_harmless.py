"""Programs that work alone, beside unrelated CUDA libraries that suit other GPUs.

With the preload each must give the same bits and status, and print no more. HARMLESS_SEED=N draws
other GPUs, libraries and programs.
"""

import os
import random
import sys
from pathlib import Path

import nvcc
import pytest
import shimmed
from client import PROGRAMS as CLIENT_PROGRAMS
from frameworks import RIGHT_SUM, member
from llama import logits_program, write_model
from places import DEPS, SHIM, SOURCE, fetched

SEED = os.environ.get("HARMLESS_SEED", "1")
PROGRAMS = Path(__file__).parent / "programs"
GPUS = [60, 61, 70, 75, 80, 86, 89, 90, 100, 120]
STRANGERS = {
    "newer": nvcc.ptx_for(120),
    "hopper": ["-DBULKY", *nvcc.ptx_for(90)],
    "locked": nvcc.ptx_for("90a"),
    "machine": nvcc.cubin_for(86, 100),
    "both": [*nvcc.cubin_for(90), *nvcc.ptx_for(100)],
}


@pytest.fixture
def draw(request):
    return random.Random(f"{SEED} {request.node.name}")


def strangers(draw, runtime="static"):
    names = draw.sample(sorted(STRANGERS), draw.randint(1, 3))
    return [member(name, *STRANGERS[name], runtime=runtime) for name in names]


def compare(command, sim, beside=(), env=None):
    """The output, once it has been found the same without the shim and with it."""
    preloads = (":".join(map(str, libraries)) for libraries in (beside, [SHIM, *beside]))
    alone, shimmed_run = (shimmed.run(*command, sim=sim, preload=one, env=env) for one in preloads)
    assert alone.status == 0, alone.err[-2000:]
    assert (shimmed_run.status, shimmed_run.out) == (0, alone.out), (sim, shimmed_run.err[-2000:])
    assert (shimmed_run.messages, shimmed_run.of("repair")) == ([], []), sim
    return alone.out


def test_pytorch(draw, tmp_path):
    # simgpu runs PTX, and conda's build has that for sm_120 alone.
    command = fetched("pytorch") / "bin/python", PROGRAMS / "with_pytorch.py"
    env = {"CUDA_FORCE_PTX_JIT": 1, "PYTORCH_KERNEL_CACHE_PATH": tmp_path}
    assert compare(command, "--gpu sm_120 --driver 12.9 --libraries", strangers(draw), env)


@pytest.mark.parametrize("generation", [[70, 75], [80, 86, 89]])
def test_triton_beside_pytorch(draw, generation, tmp_path):
    command = fetched("pytorch") / "bin/python", PROGRAMS / "with_triton.py"
    env = {"TRITON_CACHE_DIR": tmp_path, "TRITON_PTXAS_PATH": fetched("ptxas-12.9") / "bin/ptxas"}
    sim = f"--gpu sm_{draw.choice(generation)} --driver 12.9 --libraries"
    assert compare(command, sim, strangers(draw), env).endswith("exact True\n")


def test_llama_cpp(draw, tmp_path):
    command = logits_program(tmp_path), write_model(tmp_path / "model.gguf", 1, 1024), "off", 4, 2
    sim = f"--gpu sm_{draw.choice([80, 86, 89, 90])} --driver 12.9 --libraries"
    assert compare(command, sim, strangers(draw), {"CUDA_FORCE_PTX_JIT": 1})


def test_tinygrad(draw, tmp_path):
    nvrtc = next(DEPS.glob("venv/lib/*/site-packages/nvidia/cu13/lib"))
    env = {"DEV": "CUDA", "XDG_CACHE_HOME": tmp_path, "LD_LIBRARY_PATH": nvrtc}
    sim = f"--gpu sm_{draw.choice(GPUS[3:])} --driver 13.0"
    assert "match" in compare(
        (sys.executable, SOURCE / "tools/demo/infer.py"), sim, strangers(draw), env
    )


KERNEL = """.version 6.3
.target sm_50
.address_size 64
.visible .entry k(.param .u64 out, .param .u32 value)
{ .reg .b32 %r; .reg .b64 %rd; ld.param.u32 %r, [value]; ld.param.u64 %rd, [out]; st.u32 [%rd], %r; }
"""


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("number", range(3))
def test_a_generated_script(draw, gpu, number, tmp_path):
    (tmp_path / "k.ptx").write_text(KERNEL)
    runtime = draw.choice(["static", "shared"])
    mode = lambda: draw.choice(["c.RTLD_LOCAL", "c.RTLD_GLOBAL"])  # noqa: E731
    steps = [f"c.CDLL('{path}', {mode()})" for path in strangers(draw, runtime)]
    steps += ["print(capability())"] * draw.randint(1, 2)
    for how in draw.sample(["cuModuleLoadData", "cuLibraryLoadData", "cuLinkAddData"], 2):
        steps.append(f"print(launch(Code('{how}', '{tmp_path}/k.ptx').kernel('k'), capability()))")
    # nvcc 13 builds for nothing older.
    if gpu >= 75:
        main = member("main", *nvcc.ptx_for(75, 80, 90), runtime=runtime)
        extension = member(
            "extension", *nvcc.ptx_for(75, 80), asks_through="main", needs=[main], runtime=runtime
        )
        steps.append(f"print(c.CDLL('{main}', {mode()}).sum_main())")
        steps.append(f"print(c.CDLL('{extension}', {mode()}).sum_extension())")
    draw.shuffle(steps)
    command = sys.executable, "-SB", CLIENT_PROGRAMS / "cuda_client.py", "\n".join(steps)
    printed = set(compare(command, f"--gpu sm_{gpu} --driver 13.0").split())
    assert printed <= {str(gpu), str(RIGHT_SUM)} and str(gpu) in printed
