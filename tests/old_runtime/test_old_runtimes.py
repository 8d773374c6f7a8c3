"""NVIDIA's runtimes before CUDA 12, in real processes. See old_runtime_client.py."""

import ctypes
import functools
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import cc
import nvcc
import pytest
import shimmed
from client import PROGRAMS
from places import SOURCE, fetched

HERE = Path(__file__).parent
TOOLKITS_RUNTIME = nvcc.NVCC.resolve().parents[1] / "lib64" / "libcudart.so"
PASCAL = "--gpu sm_61 --driver 12.9"
START = "library = Library(args[0]); library.call('cudaFree', 0)\n"
LOAD = START + "use_device(); module = load_unseen(library.wrappers[0])\n"
SHOW = "print(len(library.replaced()))\n"
# A launch, which fails after it has started the runtime.
START_CUPY = (
    "library = Library(args[0]); library.call('_Z21init_curand_generatorilmll', 0, 0, 0, 1, 0)\n"
)


def run(text, *args, sim=PASCAL, env=None, **options):
    start = "import sys; from cuda_client import *; from old_runtime_client import *; args = sys.argv[1:]\n"
    env = {"PYTHONPATH": f"{HERE}:{PROGRAMS}:{SOURCE}/tests/support", **(env or {})}
    done = shimmed.run(
        sys.executable, "-SBc", start + dedent(text), *args, sim=sim, env=env, **options
    )
    assert done.status == 0, done.err
    return done


def runtime(release):
    return fetched(f"cuda-{release}") / "lib" / "libcudart.so"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """The launch stubs of nvcc 13 call functions that older runtimes lack."""

    @functools.cache
    def object_file(*flags):
        folder = tmp_path_factory.mktemp("object")
        command = [fetched("nvcc-12.9") / "bin" / "nvcc", "-allow-unsupported-compiler", *flags]
        subprocess.run([*command, "-c", "--keep", HERE / "old_kernels.cu"], cwd=folder, check=True)
        return folder / "old_kernels.o"

    return object_file


@pytest.fixture
def build(compiled, tmp_path):
    def library(*flags, release="11.8", name="libkernels.so"):
        code = compiled("-Xcompiler=-fPIC", *flags)
        cudart = runtime(release) if release else TOOLKITS_RUNTIME
        return cc.library(tmp_path / name, code, *cc.linked_to(cudart), "-lstdc++")

    return library


def cupy(name="random/_generator_api"):
    return next(fetched("cupy-cuda11").glob(f"lib/python3.11/site-packages/cupy/{name}.*.so"))


def listed_by_cuobjdump(path):
    command = [fetched("binutils") / "bin" / "cuobjdump", "--dump-ptx", path]
    text = subprocess.check_output(command, text=True)
    header = re.search(r"\.version (\S+)\s+\.target (\w+)", text).groups()
    return *header, set(re.findall(r"\.entry (\w+)", text))


def saving(path):
    return f"Path('{path}').write_bytes(fatbin_of(library.wrappers[0]))\n"


@pytest.mark.parametrize("release", ["10.2", "11.2", "11.8"])
def test_a_shared_runtime_finds_the_repaired_image_in_place(release, build, tmp_path):
    library, log = build(*nvcc.ptx_for(80), release=release), tmp_path / "log"
    done = run(START + saving(tmp_path / "seen.fatbin"), library, sim=f"{PASCAL} --log {log}")
    version, target, names = listed_by_cuobjdump(tmp_path / "seen.fatbin")
    assert (version, target, names) == ("8.8", "sm_61", listed_by_cuobjdump(library)[2])
    assert done.methods == {"lower-target"} and done.of("failure")[0]["inferred"]
    # It was there when the runtime asked for the table that it loads with, and no context was made.
    assert done.of("repair")[0]["api"] == "cuGetExportTable"
    assert not re.search("Retain|cuCtxCreate|cuModuleLoad", re.sub("name=.*", "", log.read_text()))


def test_a_static_runtime_finds_the_repaired_image_in_place(tmp_path):
    # CuPy has machine code for sm_86 and sm_89, which an Orin cannot run, and PTX for sm_90.
    done = run(
        START_CUPY + saving(tmp_path / "seen.fatbin"), cupy(), sim="--gpu sm_87 --driver 11.4"
    )
    version, target, names = listed_by_cuobjdump(tmp_path / "seen.fatbin")
    assert (version, target, done.methods) == ("7.4", "sm_87", {"lower-target"})
    assert done.of("repair")[0]["api"] == "cuGetExportTable"
    assert names and all(name.encode() in cupy().read_bytes() for name in names)


def test_a_healthy_programs_images_are_untouched(build):
    shared = run(START + SHOW, build(*nvcc.ptx_for(80)), sim="--gpu sm_86")
    static = run(START_CUPY + SHOW, cupy(), sim="--gpu sm_86")
    for done in (shared, static):
        assert (done.out, done.methods) == ("0\n", set())
        assert not any(failure.get("inferred") for failure in done.events)


def test_registering_does_not_start_the_driver(build, tmp_path):
    (log := tmp_path / "log").touch()
    text = "library = Library(args[0])\n" + SHOW
    done = run(text, build(*nvcc.ptx_for(80)), sim=f"{PASCAL} --log {log}")
    assert (done.out, done.events, log.read_text()) == ("0\n", [], "")


def test_with_repairs_off_nothing_is_replaced(build):
    assert run(START + SHOW, build(*nvcc.ptx_for(80)), env={"GPUSHIM_REPAIR": "off"}).out == "0\n"


def test_nvidias_libraries_are_untouched(build):
    assert run(START + SHOW, build(*nvcc.ptx_for(80), name="libcufft.so.10")).out == "0\n"


def test_a_runtime_from_cuda_12_is_left_to_the_public_api(build, tmp_path):
    library = build(*nvcc.ptx_for(80), release=None)
    log = tmp_path / "log"
    assert run(START + SHOW, library, sim=f"--gpu sm_75 --driver 13.4 --log {log}").out == "0\n"
    assert "\ncuGetExportTable" in log.read_text()


def test_a_library_opened_after_the_runtime_started_is_repaired_as_it_registers(build):
    text = "c.CDLL(args[1]).cudaFree(None); library = Library(args[0]); print(b'.target sm_61' in fatbin_of(library.wrappers[0]))"
    assert run(text, build(*nvcc.ptx_for(80)), runtime("11.8")).out == "True\n"


def test_a_library_that_is_opened_again_and_again_gets_the_same_placeholder(build):
    text = """
        c.CDLL(args[1]).cudaFree(None)
        seen = []
        for _ in range(5):
            library = Library(args[0])
            assert b"gpushim_replacement" in fatbin_of(library.wrappers[0])
            seen.append((library.wrappers[0], library.pointers()[0]))
            libc.dlclose(library.handle)
        print(len(set(seen)) == len(dict(seen)) < len(seen))
    """
    library = build(*nvcc.ptx_for(80))
    assert run(text, library, runtime("11.8"), env={"GPUSHIM_SKIP": "kernel=*"}).out == "True\n"


def test_a_library_for_a_newer_gpu_does_not_alter_what_others_hear(build):
    text = "healthy = Library(args[1])\n" + START + "print(capability())"
    libraries = build(*nvcc.ptx_for(90)), build(*nvcc.ptx_for(80), name="libother.so")
    assert run(text, *libraries, sim="--gpu sm_80").out == "80\n"


def test_the_repaired_kernels_run_and_report_their_original_target(build):
    text = """
kernel = function(module, 'through_bf16')
print(launch(kernel, 259), get('cuFuncGetAttribute', PTX_VERSION, kernel, kind=c.c_int))
"""
    assert run(LOAD + text, build(*nvcc.ptx_for(80))).out == "260 80\n"


def test_ptx_that_is_newer_than_the_driver_runs(build):
    text = "print(launch(function(module, 'twice_plus_bias'), 10))"
    done = run(LOAD + text, build(*nvcc.ptx_for(80)), sim="--gpu sm_86 --driver 11.4")
    assert (done.out, done.methods) == ("25\n", {"lower-version"})


def test_a_kernel_that_was_repaired_ahead_gets_more_shared_memory_than_the_gpu_has(build):
    text = """
kernel, out = function(module, 'twice_plus_bias'), get('cuMemAlloc_v2', c.c_size_t(4))
write(get('cuModuleGetGlobal_v2', None, module, b'bias'), 7)
call('cuFuncSetAttribute', kernel, 8, 70000)
call('cuLaunchKernel', kernel, *[1] * 6, 70000, None, pointers(out, value := c.c_int(10)), None)
print(read(out))
"""
    done = run(LOAD + text, build(*nvcc.ptx_for(80)))
    assert (done.out, done.methods) == ("27\n", {"lower-target", "spill-shared"})


def test_refused_kernels_and_stubs_are_found_and_fail_at_their_launch(build):
    text = """
found = [function(module, name) for name in ('needs_clusters', 'stub_from_sm_90', 'twice_plus_bias')]
write(get('cuModuleGetGlobal_v2', None, module, b'bias'), 7)
print(status(launch, found[0]), status(launch, found[1]), launch(found[2], 10))
"""
    done = run(LOAD + text, build(*nvcc.ptx_for(90)))
    assert done.out == "209 209 27\n"
    assert [e["kernel"]["name"] for e in done.of("refusal")] == [
        "needs_clusters",
        "stub_from_sm_90",
    ]


def test_each_kind_of_gpu_gets_its_own_code(build):
    text = """
for ordinal in (0, 1):
    use_device(ordinal)
    print(launch(function(load_unseen(library.wrappers[0]), 'through_bf16'), 259))
"""
    library = build(*nvcc.ptx_for(80))
    done = run(START + text, library, sim="--gpu sm_75,sm_86")
    assert done.out == "260\n260\n" and {e["device"]["sm"] for e in done.of("repair")} == {75}


def test_a_large_module_costs_nothing_until_it_is_used():
    text = "library = Library(args[0]); library.call('_Z15cub_device_scanPvRmS_S_iP11CUstream_stii', 0, c.addressof(size := c.c_size_t()), 0, 0, 1, 0, 5, 4)\n"
    done = run(
        text + "print([len(fatbin_of(w)) < 300 for w in library.replaced()])",
        cupy("cuda/cub"),
        sim="--gpu sm_87",
    )
    assert done.out == "[True]\n" and not any("module" in event for event in done.events)


def test_machine_code_is_relabelled_for_an_old_runtime(build, compiled):
    source = compiled("-Xcompiler=-fPIC", *nvcc.cubin_for(89)).with_suffix(".ptx")
    env = {"GPUSHIM_REPAIR": "all", "GPUSHIM_LIBRARIES": fetched("binutils")}
    text = LOAD + "print(launch(function(module, 'twice_plus_bias'), 10))"
    done = run(text, build(*nvcc.cubin_for(89)), sim=f"--gpu sm_86 --cubin-ptx {source}", env=env)
    assert (done.out, done.methods) == ("25\n", {"sibling"})


def test_machine_code_is_lifted_for_an_old_runtime(tmp_path):
    command = [fetched("nvcc-12.9") / "bin" / "nvcc", "-allow-unsupported-compiler", "-c"]
    code = tmp_path / "kernels.o"
    flags = ["-Xcompiler=-fPIC", *nvcc.cubin_for(75)]
    subprocess.run([*command, *flags, PROGRAMS / "kernels.cu", "-o", code], check=True)
    library = cc.library(tmp_path / "libk.so", code, *cc.linked_to(runtime("11.8")), "-lstdc++")
    text = LOAD + "print(launch(function(module, 'twice_plus_bias'), 10))"
    env = {"GPUSHIM_LIBRARIES": fetched("binutils")}
    done = run(text, library, sim="--gpu sm_60 --driver 12.9", env=env)
    assert (done.out, done.methods) == ("25\n", {"lift"})


def test_relocatable_code_is_linked_from_its_lowered_objects(compiled, tmp_path):
    flags = ("-Xcompiler=-fPIC", "-rdc=true", *nvcc.ptx_for(80))
    code, linked = compiled(*flags), tmp_path / "linked.o"
    command = [fetched("nvcc-12.9") / "bin" / "nvcc", "-allow-unsupported-compiler", *flags]
    subprocess.run([*command, "-dlink", "-cudadevrt=none", code, "-o", linked], check=True)
    library = cc.library(
        tmp_path / "librdc.so", code, linked, *cc.linked_to(runtime("11.8")), "-lstdc++"
    )
    text = "use_device(); (wrapper,) = library.replaced(); print(launch(function(load_unseen(wrapper), 'through_bf16'), 259))"
    assert run(START + text, library).out == "260\n"


def test_a_kernel_that_the_user_skips_is_refused_at_its_launch(build):
    text = (
        "print(*(status(launch, function(module, k)) for k in ('through_bf16', 'twice_plus_bias')))"
    )
    env = {"GPUSHIM_SKIP": "kernel=through_bf16"}
    assert run(LOAD + text, build(*nvcc.ptx_for(80)), env=env).out == "209 0\n"


def test_a_donor_serves_an_old_runtime(build):
    library = build(*nvcc.cubin_for(89))
    donor = build(*nvcc.ptx_for(80), name="libdonor.so")
    text = LOAD + "print(launch(function(module, 'through_bf16'), 259))"
    done = run(text, library, sim="--gpu sm_80", env={"GPUSHIM_DONORS": donor})
    assert (done.out, done.methods) == ("260\n", {"pack"})


def test_a_static_runtime_with_nothing_for_the_gpu_is_explained():
    done = run(START_CUPY + SHOW, cupy(), sim="--gpu sm_120", env={"CUDA_DISABLE_PTX_JIT": 1})
    failure = done.of("failure")[0]
    assert (done.out, failure["cause"], failure["inferred"]) == ("0\n", "no-code-for-gpu", True)
    assert "machine code for sm_35 37 50" in done.messages[0]


def test_wrappers_that_are_read_only_are_replaced_too(compiled, tmp_path):
    code = compiled("-Xcompiler=-fno-pie", *nvcc.ptx_for(80))
    main = "int main() { cudaFree(0); }"
    program = cc.program(
        tmp_path / "app", main, code, "-no-pie", *cc.linked_to(runtime("11.8")), "-lstdc++"
    )
    listing = subprocess.check_output(["readelf", "-SW", program], text=True)
    assert re.search(r"\.nvFatBinSegment.* A ", listing)
    done = shimmed.run(program, sim=PASCAL)
    assert (done.status, done.methods) == (0, {"lower-target"})


def failing_runtime(folder, release):
    source = "int cudaFree(long status) { return status; }"
    return cc.library(folder / f"libcudart.so.{release}", source)


def names_traced(library, numbers):
    done = run(f"for n in {list(numbers)}: c.CDLL(args[0]).cudaFree(P(n))", library)
    return {e["status"]["code"]: e["status"]["name"] for e in done.events if "status" in e}, done


def test_an_error_of_cuda_8_has_its_own_number_and_its_true_name(tmp_path):
    names, done = names_traced(failing_runtime(tmp_path, "8.0"), [8, 48, 34])
    assert names == {8: "cudaErrorInvalidDeviceFunction", 48: "cudaErrorNoKernelImageForDevice"}
    assert "cudaErrorInvalidDeviceFunction (8)" in done.err and "no-code-for-gpu" in done.causes
    names, _ = names_traced(failing_runtime(tmp_path, "10.1"), [8])
    assert names == {8: "cudaErrorProfilerAlreadyStopped"}


def test_cuda_8s_invalid_device_function_lists_what_the_binary_has(compiled, tmp_path):
    source = """
        int cudaLaunchKernel() { return 8; }
        void* __cudaRegisterFatBinary(void* wrapper) { return wrapper; }
        void __cudaRegisterFatBinaryEnd() {} void __cudaUnregisterFatBinary() {}
        void __cudaRegisterFunction() {} void __cudaRegisterVar() {}
        int __cudaPopCallConfiguration() { return 0; }
    """
    cudart = cc.library(tmp_path / "libcudart.so.8.0", source)
    code = compiled("-Xcompiler=-fPIC", *nvcc.cubin_for(89))
    library = cc.library(tmp_path / "libpaddle.so", code, *cc.linked_to(cudart), "-lstdc++")
    done = run("use_device(); Library(args[0]).call('twice_plus_bias', 0, 0)", library)
    (failure,) = done.of("failure")
    assert failure["status"] == {"code": 8, "name": "cudaErrorInvalidDeviceFunction"}
    assert (failure["cause"], failure["kernel"]["name"]) == ("no-code-for-gpu", "twice_plus_bias")
    assert "machine code for sm_89, and no PTX" in done.err


def test_every_old_number_has_the_name_that_cuda_10_0_gives_it(tmp_path):
    name_of = ctypes.CDLL(runtime("10.0")).cudaGetErrorName
    name_of.restype = ctypes.c_char_p
    known = {n: name for n in range(1, 128) if (name := name_of(n).decode()).startswith("cuda")}
    del known[34]  # "not ready" is an answer
    assert names_traced(failing_runtime(tmp_path, "10.0"), known)[0] == known


@pytest.mark.parametrize(("status", "ending"), [(4, -6), (29, 0)], ids=["fault", "unloading"])
def test_whether_a_launch_is_fatal_goes_by_the_old_meaning_of_its_status(status, ending, tmp_path):
    cudart = cc.library(tmp_path / "libcudart.so.9.2", "int cudaLaunchKernel(long s) { return s; }")
    main = f"int main() {{ cudaLaunchKernel({status}L); }}"
    program = cc.program(tmp_path / "app", main, *cc.linked_to(cudart))
    assert shimmed.run(program, env={"GPUSHIM_FATAL": "launch"}).status == ending


def test_managed_variables_are_not_split_between_gpus(tmp_path):
    (source := tmp_path / "managed.cu").write_text(
        '__managed__ int total; extern "C" __global__ void add() { total += 1; }'
    )
    command = [fetched("nvcc-12.9") / "bin" / "nvcc", "-allow-unsupported-compiler", "-c", source]
    subprocess.run([*command, "-Xcompiler=-fPIC", *nvcc.ptx_for(80)], cwd=tmp_path, check=True)
    cudart = cc.linked_to(runtime("11.8"))
    library = cc.library(tmp_path / "libmanaged.so", tmp_path / "managed.o", *cudart, "-lstdc++")
    text = """
for ordinal in (0, 1):
    use_device(ordinal)
    print(status(function, load_unseen(library.wrappers[0]), 'add'))
"""
    done = run(START + text, library, sim="--gpu sm_75,sm_86")
    assert done.out == "500\n500\n"
    assert ["managed variables" in e["reason"] for e in done.of("refusal")] == [True, True]


def test_a_summary_has_the_number_that_the_program_got(tmp_path):
    text = "for _ in range(1003): c.CDLL(args[0]).cudaFree(P(8))"
    (summary,) = run(text, failing_runtime(tmp_path, "8.0")).of("summary")
    (row,) = summary["omitted"]
    assert (row["status"], row["count"]) == (
        {"code": 8, "name": "cudaErrorInvalidDeviceFunction"},
        3,
    )
