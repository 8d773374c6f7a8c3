import os
import shutil
import signal
import subprocess

import nvcc
import pytest
import shimmed
from client import kernels
from places import BUILD, GPUSHIM, SHIM


def run(*words, gpushim=GPUSHIM, **options):
    return shimmed.run(gpushim, "run", *words, preload=None, **options)


def program():
    return BUILD / "tests" / "hook" / "ways_in", "dlsym", kernels("ptx", *nvcc.ptx_for(80))


def test_it_preloads_the_shim_and_sums_up_this_run_alone(tmp_path):
    for _ in range(2):
        done = run("--trace", tmp_path, "--", *program(), sim="--driver 12.2")
        assert (done.out, done.status) == ("25\n", 0)
        assert done.messages[-1].startswith("gpushim: 0 failed, 0 refused, 1 repaired.")


def test_options_reach_the_shim():
    done = run("--repair", "OFF", "--", *program(), sim="--driver 12.2")
    assert (done.out, done.status) == ("cuModuleLoad 222\n", 1)
    assert done.messages[-1].startswith("gpushim: 1 failed")


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_it_keeps_the_exit_status(script, status):
    assert run("--", "sh", "-c", script).status == status


def test_arguments_and_earlier_preloads_are_kept():
    script = 'printf "%s|" "$LD_PRELOAD" "$@"'
    done = run("sh", "-c", script, "sh", "a b", "--json", "$x", "", env={"LD_PRELOAD": "libm.so.6"})
    assert done.out == f"{SHIM}:libm.so.6|a b|--json|$x||"


def test_it_works_from_a_folder_with_a_space(tmp_path):
    folder = tmp_path / "my tools"
    folder.mkdir()
    for path in (GPUSHIM, SHIM):
        shutil.copy(path, folder)
    assert run("--", *program(), gpushim=folder / "gpushim", sim="--driver 12.2").out == "25\n"


def test_a_termination_signal_is_passed_on(tmp_path):
    script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done"
    env = {**os.environ, "GPUSHIM_TRACE": str(tmp_path)}
    with subprocess.Popen(
        [GPUSHIM, "run", "--", "sh", "-c", script], stdout=subprocess.PIPE, env=env
    ) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGTERM)
        assert child.wait(30) == 42


def test_wrong_usage_and_a_missing_program_are_named():
    assert run().status == run("--repair", "maybe", "--", "true").status == 2
    done = run("--", "no-such-program")
    assert (done.status, done.err) == (
        127,
        "gpushim: cannot run no-such-program: No such file or directory\n",
    )
