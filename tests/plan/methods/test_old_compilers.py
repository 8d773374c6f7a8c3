"""NVIDIA's own NVRTC of several releases, and PTX that a cubin has kept, on simgpu."""

import nvcc
import pytest
from client import kernels, script
from places import DEPS, NVCC, fetched

BLACKWELL = "--gpu sm_120 --driver 13.0"
BIAS = "print(launch(Code(*args).kernel('twice_plus_bias'), 10))"
COMPILE = """
nvrtc = c.CDLL(args[0])
def compile(*options, body="*out = value + __CUDA_ARCH__;"):
    program, size = P(), c.c_size_t()
    source = 'extern "C" __global__ void k(int* out, int value) { %s }' % body
    nvrtc.nvrtcCreateProgram(c.byref(program), source.encode(), b"k.cu", 0, None, None)
    words = (c.c_char_p * len(options))(*(option.encode() for option in options))
    if result := nvrtc.nvrtcCompileProgram(program, len(options), words):
        raise Failed(result)
    kind = "CUBIN" if "sm_" in options[-1] else "PTX"
    getattr(nvrtc, f"nvrtcGet{kind}Size")(program, c.byref(size))
    code = c.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{kind}")(program, code)
    nvrtc.nvrtcDestroyProgram(c.byref(program))
    return code.raw
def run(code):
    print(launch(get("cuModuleGetFunction", get("cuModuleLoadData", code), b"k"), 1))
"""


def with_nvrtc(release, text, *args, env=None, sim=BLACKWELL, **options):
    folder = fetched(f"cuda-{release}") / "lib"
    env = {"LD_LIBRARY_PATH": folder, **(env or {})}
    return script(COMPILE + text, folder / "libnvrtc.so", *args, sim=sim, env=env, **options)


@pytest.mark.parametrize(
    ("release", "option"),
    [
        ("10.2", "-arch=compute_120"),
        ("11.2", "--gpu-architecture=sm_120"),
        ("11.8", "-arch=sm_120"),
    ],
)
def test_a_compiler_that_rejects_the_gpu_is_named(release, option):
    done = with_nvrtc(release, f"compile('{option}')", env={"GPUSHIM_REPAIR": "off"})
    (failure,) = done.of("failure")
    assert (done.out, failure["cause"]) == ("failed 5\n", "compiler-too-old")
    assert f"CUDA {release}" in failure["message"] and "CUDA 12.8" in failure["advice"]


def test_a_build_for_a_gpu_that_is_not_here_is_not_passed_off_as_done():
    done = with_nvrtc("11.8", "compile('-arch=sm_120')", sim="--gpu sm_86")
    assert done.out == "failed 5\n" and "no such GPU" in done.err


def test_a_compiler_that_has_dropped_the_gpu_is_named():
    nvrtc = next(DEPS.glob("venv/lib/*/site-packages/nvidia/cu13/lib/libnvrtc.so.13"))
    done = script(COMPILE + "compile('-arch=sm_61')", nvrtc, sim="--gpu sm_61")
    assert (done.out, done.causes) == ("failed 5\n", {"library-dropped-gpu"})


def test_another_wrong_option_is_not_blamed_on_the_compilers_age():
    done = with_nvrtc("11.8", "compile('--no-such-option', '-arch=sm_80')")
    assert done.out == "failed 5\n" and "compiler-too-old" not in done.causes


@pytest.mark.parametrize(
    ("release", "option", "arch"), [("10.2", "compute_120", 750), ("11.8", "sm_120", 900)]
)
def test_it_compiles_for_the_newest_gpu_that_the_compiler_knows(release, option, arch):
    done = with_nvrtc(release, f"run(compile('-arch={option}'))")
    assert (done.out, done.methods) == (f"{arch + 1}\n", {"recover-ptx"})


def test_a_cubin_made_that_way_still_runs_from_the_programs_own_cache(tmp_path):
    cubin = tmp_path / "cached.cubin"
    with_nvrtc("11.8", "Path(args[1]).write_bytes(compile('-arch=sm_120'))", cubin)
    assert with_nvrtc("11.8", "run(Path(args[1]).read_bytes())", cubin).out == "901\n"


@pytest.mark.parametrize("first_run", ["run(code)", "pass"])
def test_a_kept_cubin_for_an_older_gpu_runs_again_from_gpushims_cache(first_run, tmp_path):
    cubin, env = tmp_path / "kept.cubin", {"GPUSHIM_CACHE": tmp_path / "cache"}
    text = f"code = compile('-arch=sm_80'); Path(args[1]).write_bytes(code); {first_run}"
    with_nvrtc("11.8", text, cubin, env=env)
    again = "run(Path(args[1]).read_bytes())"
    assert with_nvrtc("11.8", again, cubin, env=env).out == "801\n"
    assert with_nvrtc("11.8", again, cubin).out == "failed 209\n"


def test_a_cubin_for_an_altered_capability_carries_its_own_ptx(tmp_path):
    cubin, lowered = tmp_path / "kept.cubin", kernels("fatbin", *nvcc.ptx_for(80))
    start = "Code('cuModuleLoadData', args[2]); sm = capability(); kept = Path(args[1]); "
    for step in ("kept.write_bytes(compile(f'-arch=sm_{sm}'))", "run(kept.read_bytes())"):
        done = with_nvrtc("11.8", start + step, cubin, lowered, sim="--gpu sm_61")
    assert done.out == "801\n"


def options_seen_by_the_driver(folder, text, *args):
    """Those of the last compilation, by a ptxas that notes them and stands for the driver's."""
    spy = folder / "ptxas"
    spy.write_text(f'#!/bin/sh\necho "$@" >"{folder}/seen"\nexec "{NVCC.parent}/ptxas" "$@"\n')
    spy.chmod(0o755)
    done = with_nvrtc("11.8", text, *args, sim=f"{BLACKWELL} --ptxas {spy} --cache {folder}/sim")
    assert done.methods == {"recover-ptx"}
    return {word for word in (folder / "seen").read_text().split() if word.startswith("--")}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("'-lineinfo'", set()),
        ("'--fmad=false'", {"--fmad=false"}),
        ("'-fmad=false', '--maxrregcount=40'", {"--fmad=false", "--maxrregcount=40"}),
        ("'--ptxas-options=-dlcm=cg'", {"--def-load-cache=cg"}),
    ],
)
def test_a_compilations_options_reach_the_compiler_of_its_ptx(given, wanted, tmp_path):
    assert options_seen_by_the_driver(tmp_path, f"run(compile({given}, '-arch=sm_80'))") == wanted


def test_a_cubins_own_note_gives_the_options_for_its_kept_ptx(tmp_path):
    code = kernels("cubin", *nvcc.cubin_for(80), "-lineinfo", "-fmad=false")
    text = "launch(Code('cuModuleLoad', args[1]).kernel('architecture'))"
    assert options_seen_by_the_driver(tmp_path, text, code) == {"--fmad=false"}


def test_source_that_needs_the_newer_gpu_keeps_its_original_error():
    text = "compile('-arch=sm_120', body='static_assert(__CUDA_ARCH__ >= 1200, \"\");')"
    done = with_nvrtc("11.8", text)
    assert (done.out, done.methods) == ("failed 5\n", set())


@pytest.mark.parametrize(
    ("release", "gpu", "cause"),
    [
        ("11.2", 120, "compiler-too-old"),
        ("11.8", 120, "compiler-too-old"),
        ("11.8", 90, "no-code-for-gpu"),
    ],
)
def test_a_cubin_for_an_older_gpu_runs_from_the_ptx_of_its_compilation(release, gpu, cause):
    text, sim = "run(compile('-arch=sm_80'))", f"--gpu sm_{gpu}"
    assert with_nvrtc(release, text, sim=sim, preload=None).out == "failed 209\n"
    done = with_nvrtc(release, text, sim=sim)
    assert (done.out, done.causes, done.methods) == ("801\n", {cause}, {"recover-ptx"})
    assert (f"NVRTC of CUDA {release}" in done.err) == (cause == "compiler-too-old")


def test_a_compilation_that_suits_the_gpu_leaves_no_trace():
    done = with_nvrtc("11.8", "run(compile('-lineinfo', '-arch=sm_80'))", sim="--gpu sm_86")
    assert (done.out, done.err, done.events) == ("801\n", "", [])


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData", "cuLinkAddFile"])
@pytest.mark.parametrize("kind", ["cubin", "fatbin"])
def test_ptx_that_line_information_kept_is_compiled_forward(kind, how):
    code = kernels(kind, *nvcc.cubin_for(80), "-lineinfo", "--no-compress")
    done = script(BIAS, how, code, sim=BLACKWELL)
    assert (done.out, done.methods) == ("25\n", {"recover-ptx"})


def test_kept_ptx_is_lowered_under_the_capability_rule():
    code, sim = kernels("cubin", *nvcc.cubin_for(80), "-lineinfo"), "--gpu sm_61 --driver 13.0"
    done = script(BIAS + "; print(capability())", "cuModuleLoad", code, sim=sim)
    assert (done.out, done.methods) == ("25\n80\n", {"recover-ptx", "lower-target"})
    assert script("capability(); " + BIAS, "cuModuleLoad", code, sim=sim).out == "failed 209\n"


def test_with_repairs_off_kept_ptx_is_left_alone():
    code = kernels("cubin", *nvcc.cubin_for(80), "-lineinfo")
    done = script(BIAS, "cuModuleLoad", code, sim=BLACKWELL, env={"GPUSHIM_REPAIR": "off"})
    assert done.out == "failed 209\n" and "GPUSHIM_REPAIR=off" in done.err


def test_a_debug_build_runs_from_its_kept_ptx():
    code = kernels("cubin", *nvcc.cubin_for(80), "-G")
    assert script(BIAS, "cuModuleLoad", code, sim=BLACKWELL).out == "25\n"
