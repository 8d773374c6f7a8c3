"""On generated binaries and machines, `inspect` says what then happens on simgpu.

PREDICTION_SEED=N draws other cases.
"""

import os
import random
import subprocess

import pytest
from client import script
from inspecting import judgement
from places import NVCC, fetched

SEED = os.environ.get("PREDICTION_SEED", "1")
RUN = "print(launch(Code('cuModuleLoad', args[0]).kernel('k'), 41))"
STORE = "ld.param.u64 %rd, [out]; st.u32 [%rd], %r;"
NEVER = ".reg .pred %p; setp.eq.u32 %p, %r, 0; @%p"
# Each body but the stub leaves 42. With it stand the first target and PTX version that have it.
BODIES = {
    "plain": (50, 6.3, f"add.u32 %r, %r, 1; {STORE}"),
    "dp4a": (61, 6.3, f"dp4a.u32.u32 %r, %r, 1, 1; {STORE}"),
    "redux": (80, 7.0, f"redux.sync.add.u32 %r, %r, 1; add.u32 %r, %r, 1; {STORE}"),
    "old shuffle": (50, 6.3, f"add.u32 %r, %r, 1; shfl.idx.b32 %r, %r, 0, 31; {STORE}"),
    "clusters": (90, 7.8, f"{NEVER} barrier.cluster.arrive; add.u32 %r, %r, 1; {STORE}"),
    "stub": (50, 6.3, ""),
}
FIRST_VERSION = {50: 6.3, 61: 6.3, 70: 6.3, 75: 6.3, 80: 7.0, 86: 7.1, 90: 7.8, 120: 8.7}
MACHINES = [(60, "12.0"), (61, "12.9"), (75, "12.4"), (75, "13.0"), (86, "12.2"), (120, "12.9")]
SKIPS = ["", "", "", "method=lower-target", "method=lower-*", "kernel=k", "library=code.*"]


def write_ptx(draw, path, body):
    least_sm, least_version, text = BODIES[body]
    sm = draw.choice([one for one in FIRST_VERSION if one >= least_sm])
    version = max(least_version, FIRST_VERSION[sm], draw.choice([6.3, 6.4, 8.0, 8.8]))
    if body == "plain" and draw.random() < 0.2:
        version = 6.3
    path.write_text(
        f"// fatbinary may drop the first line.\n.version {version}\n.target sm_{sm}\n.address_size 64\n"
        ".visible .entry k(.param .u64 out, .param .u32 value)\n"
        f"{{\n.reg .b32 %r; .reg .b64 %rd; ld.param.u32 %r, [value]; {text} ret;\n}}\n"
    )
    return sm


def binary(draw, folder, body):
    """PTX, or a fat binary of one or two images, whose headers may name another target."""
    if draw.random() < 0.4:
        write_ptx(draw, folder / "code.ptx", body)
        return folder / "code.ptx"
    images = {}
    for number in range(draw.randint(1, 2)):
        sm = write_ptx(draw, path := folder / f"{number}.ptx", body)
        images[draw.choice([75, 90]) if draw.random() < 0.25 else sm] = path
    old, new = fetched("nvcc-12.9") / "bin/fatbinary", NVCC.parent / "fatbinary"
    packer = draw.choice([old, new]) if min(images) >= 75 else old
    entries = (f"--image3=kind=ptx,sm={sm},file={path}" for sm, path in images.items())
    subprocess.run([packer, "-64", f"--create={folder}/code.fatbin", *entries], check=True)
    return folder / "code.fatbin"


@pytest.mark.parametrize("number", range(12))
@pytest.mark.parametrize("body", BODIES)
def test_the_verdict_is_what_happens(body, number, tmp_path):
    draw = random.Random(f"{SEED} {body} {number}")
    code, (sm, driver) = binary(draw, tmp_path, body), draw.choice(MACHINES)
    machine, env = f"--gpu sm_{sm} --driver {driver}", {"GPUSHIM_SKIP": draw.choice(SKIPS)}
    alone, shimmed = (
        script(RUN, code, sim=machine, env=env, **options).out
        for options in ({"preload": None}, {})
    )
    failed_alone, failed = alone.startswith("failed"), shimmed.startswith("failed")
    assert failed or body == "stub" or shimmed == "42\n"
    happens = "fails" if failed else "repairable" if failed_alone else "runs"
    assert judgement(code, *machine.split(), env=env)["verdict"] == happens, (machine, env, shimmed)
