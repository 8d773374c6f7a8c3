"""`gpushim run` chooses between the host's driver library and NVIDIA's compat one."""

import sys

import pytest
import shimmed
from drivers import driver
from places import GPUSHIM, fetched

ASK = """
import ctypes as c
cuda, version = c.CDLL("libcuda.so.1"), c.c_int()
print(cuda.cuInit(0), cuda.cuDriverGetVersion(c.byref(version)), version.value)
"""


def run(root, on_path, *options):
    env = {"LD_LIBRARY_PATH": ":".join(map(str, on_path)), "CUDA_HOME": root}
    return shimmed.run(
        GPUSHIM, "run", *options, "--", sys.executable, "-c", ASK, preload=None, env=env
    )


def test_a_compat_library_of_a_later_major_release_is_used_where_it_works(tmp_path):
    host = driver(tmp_path / "host", "550.54.14", 12040)
    driver(tmp_path / "compat", "580.65.06", 13000)
    done = run(tmp_path, [host])
    assert done.out == "0 0 13000\n"
    assert "580.65.06" in done.err and "550.54.14" in done.err
    for option in ("--keep-driver", "--repair=off"):
        assert run(tmp_path, [host], option).out == "0 0 12040\n"


@pytest.mark.parametrize(("cuda", "status"), [(12090, 0), (13000, 804), (13000, -1)])
def test_a_working_host_library_is_kept_if_the_compat_one_is_no_better(cuda, status, tmp_path):
    host = driver(tmp_path / "host", "550.54.14", 12040)
    driver(tmp_path / "compat", "575.57.08", cuda, status)
    done = run(tmp_path, [host])
    assert done.out == "0 0 12040\n" and "using the driver" not in done.err


@pytest.mark.parametrize("status", [803, 804])
def test_a_compat_library_that_is_switched_on_and_fails_gives_way_to_the_hosts(status, tmp_path):
    host = driver(tmp_path / "host", "580.65.06", 13000)
    compat = driver(tmp_path / "compat", "575.57.08", 12090, status)
    assert run(tmp_path, [compat, host], "--keep-driver").out == f"{status} 0 12090\n"
    done = run(tmp_path, [compat, host])
    assert done.out == "0 0 13000\n" and f"error {status}" in " ".join(done.err.split())


def test_the_hosts_other_libraries_do_not_come_first_with_its_driver(tmp_path):
    host = driver(tmp_path / "host", "580.65.06", 13000)
    compat = driver(tmp_path / "compat", "575.57.08", 12090, 803)
    for name in ("libstdc++.so.6.0", "libnvidia-ptxjitcompiler.so.1"):
        (host / name).touch()
    script = 'ls "${LD_LIBRARY_PATH%%:*}"'
    done = shimmed.run(
        GPUSHIM,
        "run",
        "sh",
        "-c",
        script,
        preload=None,
        env={"LD_LIBRARY_PATH": f"{compat}:{host}"},
    )
    assert done.out.split() == [
        "libcuda.so.1",
        "libcuda.so.580.65.06",
        "libnvidia-ptxjitcompiler.so.1",
    ]


def test_nvidias_own_compat_library_is_tried_and_passed_over_with_no_gpu(tmp_path):
    real = fetched("driver-595") / "cuda-compat"
    host = driver(tmp_path / "host", "550.54.14", 12040)
    done = run(tmp_path, [real, host])
    assert done.out == "0 0 12040\n"
    assert "(595.45.04, CUDA 13.2, error 100)" in " ".join(done.err.split())
