"""An altered capability leads a program past its guard, to a kernel that is refused."""

import nvcc
import pytest
import shimmed
from client import PROGRAMS

AMPERE = "--gpu sm_80 --driver 13.0"


def guarded(runtime):
    return nvcc.program(PROGRAMS / "guarded.cu", *nvcc.ptx_for(90), runtime=runtime)


@pytest.mark.parametrize("loading", ["LAZY", "EAGER"])
@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_the_next_wait_fails_once_and_the_message_gives_the_way_out(runtime, loading):
    done = shimmed.run(guarded(runtime), sim=AMPERE, env={"CUDA_MODULE_LOADING": loading})
    assert done.out == "copy 209\ncopy 0\n"
    assert "with_clusters" in done.err and "With GPUSHIM_REPAIR=off it sees the true" in done.err


def test_that_way_out_gives_the_program_its_own_fallback():
    done = shimmed.run(guarded("static"), sim=AMPERE, env={"GPUSHIM_REPAIR": "off"})
    assert (done.out, done.err) == ("42\n", "")


def test_an_error_that_the_program_has_collected_is_not_repeated():
    done = shimmed.run(guarded("shared"), "check", sim=AMPERE)
    assert done.out == "launch failed\ncopy 0\ncopy 0\n"
