"""A kernel's crash that shows at a later call, and GPUSHIM_FATAL, on simgpu."""

import signal
import sys

import mocked
import nvcc
import pytest
import shimmed
from client import PROGRAMS, script
from places import SHIM

AMPERE = "--gpu sm_80 --driver 12.4"
FATAL = {"GPUSHIM_FATAL": "launch"}
PTX = """.version {version}
.target sm_80
.address_size 64
.visible .entry {name}(.param .u64 out, .param .u32 value) {{
  .reg .b64 %d;
  ld.param.u64 %d, [out];
  st.global.u32 [%d+{offset}], 1;
}}
"""


@pytest.fixture
def modules(tmp_path):
    """The file of a sound kernel, and of a wild one that needs repair."""
    for name, version, offset in (("sound", "8.0", 0), ("wild", "9.0", 1 << 24)):
        (tmp_path / f"{name}.ptx").write_text(PTX.format(name=name, version=version, offset=offset))
    return tmp_path / "sound.ptx", tmp_path / "wild.ptx"


KERNELS = """
    sound, wild = (Code("cuModuleLoad", path).kernel(Path(path).stem) for path in args[:2])
"""


@pytest.mark.parametrize("calls", ["failures", "all"])
@pytest.mark.parametrize("how", ["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchKernel_ptsz"])
def test_a_late_fault_lists_the_launches_that_ran_and_marks_the_repaired(how, calls, modules):
    text = f"""{KERNELS}
    launch(sound, how=args[2]), status(launch, sound, threads=4096), status(launch, wild, how=args[2])
    cuda.cuLaunchKernel(sound, 1, 1, 1, 1, 1, 1, 0, None, pointers(P(), P()), None)
    """
    done = script(text, *modules, how, sim=AMPERE, env={"GPUSHIM_CALLS": calls})
    faults = [event for event in done.of("failure") if event["cause"] == "kernel-fault"]
    assert [event["api"] for event in faults] == ["cuCtxSynchronize", "cuLaunchKernel"]
    for fault in faults:
        listed = [(one["api"], one["name"], one["repaired"]) for one in fault["last_launches"]]
        assert listed == [(how, "sound", False), (how, "wild", True)]
    assert sum("last_launches" in event for event in done.events) == 2
    assert "This thread last launched wild. Repaired code" in done.err


def test_the_list_has_this_threads_last_eight_with_graphs(modules):
    text = f"""{KERNELS}
    import threading
    for _ in range(20): launch(sound)
    other = threading.Thread(target=lambda: (use_device(), launch(sound, how="cuLaunchKernelEx")))
    other.start(), other.join()
    launch(wild, how="cuGraphAddKernelNode")
    """
    launches = script(text, *modules, sim=AMPERE).of("failure")[-1]["last_launches"]
    assert [one["api"] for one in launches] == ["cuLaunchKernel"] * 7 + ["cuGraphLaunch"]


def test_the_library_can_still_be_opened_late():
    text = f"import ctypes; ctypes.CDLL({str(SHIM)!r}).gpushim_version()"
    assert shimmed.run(sys.executable, "-Sc", text, preload=None).status == 0


def mistake(name, runtime, flags, sim=AMPERE, env=FATAL):
    program = nvcc.program(PROGRAMS / "mistakes.cu", *flags, runtime=runtime)
    no_core = ["sh", "-c", 'ulimit -c 0; exec "$@"', "-"]
    return shimmed.run(*no_core, program, name, sim=sim, env=env)


@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_a_failed_launch_is_fatal_after_its_event_and_message(runtime):
    done = mistake("block", runtime, nvcc.ptx_for(80), sim="--driver 13.4")
    assert (done.status, done.causes) == (-signal.SIGABRT, {"invalid-launch"})
    assert "cannot run void fill" in done.messages[0] and "GPUSHIM_FATAL" in done.messages[1]


@pytest.mark.parametrize("stage", ["load", "get-kernel", "get-function", "launch"])
@pytest.mark.parametrize(("runtime", "release"), [("static", 12), ("static", 13), ("shared", 13)])
def test_a_launch_whose_kernel_does_not_load_is_fatal(runtime, release, stage):
    sim = f"--driver 13.4 --runtime {release} --lazy-error {stage}"
    done = mistake("none", runtime, nvcc.cubin_for(90), sim=sim)
    assert (done.status, done.causes) == (-signal.SIGABRT, {"no-code-for-gpu"})


@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_a_repaired_launch_is_not_fatal(runtime):
    done = mistake("none", runtime, nvcc.ptx_for(80), sim="--gpu sm_70 --driver 12.4")
    assert (done.status, done.out, done.methods) == (0, "0 0 0\n", {"lower-target"})


def test_a_programs_own_failed_load_and_other_failures_are_not_fatal():
    text = "fail(); print(cuda.cuModuleGetFunction(c.byref(P()), c.create_string_buffer(64), b'k'))"
    assert mocked.script(text, env=FATAL).out == "400\n"
