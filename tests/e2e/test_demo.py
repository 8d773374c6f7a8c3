"""The README's demo: unmodified tinygrad, NVRTC 13 and a 12.4 driver."""

import sys
import sysconfig

import pytest
import shimmed
from places import GPUSHIM, SOURCE


def test_inference_dies_alone_and_matches_the_cpu_under_the_shim(tmp_path):
    nvrtc = sysconfig.get_path("purelib") + "/nvidia/cu13/lib"
    env = {
        "DEV": "CUDA",
        "XDG_CACHE_HOME": tmp_path,
        "LD_LIBRARY_PATH": nvrtc,
        "GPUSHIM_TRACE": tmp_path,
    }
    command, sim = (
        (sys.executable, SOURCE / "tools" / "demo" / "infer.py"),
        "--gpu sm_80 --driver 12.4",
    )

    alone = shimmed.run(*command, sim=sim, env=env, preload=None)
    assert alone.status == 1 and "222" in alone.err.splitlines()[-1]

    done = shimmed.run(*command, sim=sim, env=env)
    assert done.status == 0 and "the outputs on CUDA match the CPU's" in done.out
    assert len(done.messages) == 1 and "PTX 9.0" in done.messages[0]

    report = shimmed.run(GPUSHIM, "report", env=env, preload=None)
    assert report.status == 0
    assert "ptx-too-new" in report.out and "Repaired by lower-version" in report.out


@pytest.mark.parametrize("driver", ["12.0", "12.6", "12.9", "13.0"])
def test_the_part_for_a_real_gpu_is_too_new_for_any_driver(driver):
    command, sim = (sys.executable, SOURCE / "tools" / "demo" / "too_new.py"), f"--driver {driver}"
    assert (
        shimmed.run(*command, sim=sim, preload=None).err
        == "cuModuleLoadData failed with status 222\n"
    )
    assert shimmed.run(*command, sim=sim).out == "the kernel wrote 42\n"
