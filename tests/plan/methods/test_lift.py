"""Machine code for sm_75 with no PTX, on other GPUs. tests/sass checks the lifter itself."""

import json
import re
import shutil
import subprocess

import cc
import nvcc
import packing
import pytest
import shimmed
from client import LOADS, PROGRAMS, kernels, script
from frameworks import RIGHT_SUM, member
from inspecting import judgement
from machine_code import assemble, kernel
from places import GPUSHIM, SHIM, SOURCE, fetched

TURING = nvcc.cubin_for(75)
PASCAL = "--gpu sm_61 --driver 12.9"
RUN = "print(launch(Code(*args).kernel('add_1'), 41))"
MANY = 12
# Its machine code reads a texture, which is not lifted.
TEXTURE = kernel("texture", "tex.1d.v4.u32.s32 {r, r, r, r}, [a, {r}];")
INSTALL = "`pip install nvidia-cuda-nvdisasm`"


class Disassembler:
    """NVIDIA's, behind a script that counts its runs."""

    def __init__(self, folder):
        self.path, self.log = folder / "nvdisasm", folder / "runs"
        self.env = {"GPUSHIM_LIBRARIES": folder}
        self.cached = self.env | {"GPUSHIM_CACHE": folder / "cache"}
        self.real = fetched("binutils") / "bin" / "nvdisasm"
        folder.mkdir()
        self.log.touch()
        self.does(f'exec "{self.real}" "$@"')

    def does(self, line):
        self.path.write_text(f'#!/bin/sh\necho >> "{self.log}"\n{line}\n')
        self.path.chmod(0o700)

    @property
    def runs(self):
        return len(self.log.read_text())


@pytest.fixture
def tool(tmp_path):
    return Disassembler(tmp_path / "NVIDIA's tools")


def cubin_of(path, text, *flags, **options):
    return assemble(fetched("ptxas-12.9") / "bin" / "ptxas", path, 75, text, *flags, **options)


@pytest.fixture(scope="module")
def adders(tmp_path_factory):
    text = "".join(kernel(f"add_{n}", f"add.s32 r, r, {n};") for n in range(MANY)) + TEXTURE
    return cubin_of(tmp_path_factory.mktemp("adders") / "adders.cubin", text)


def tiles(*flags, **options):
    return nvcc.program(PROGRAMS / "tiles.cu", *flags, **options)


def command(*arguments, **options):
    return shimmed.run(GPUSHIM, *arguments, preload=None, **options)


def needs_no_nvdisasm_by_default(cubin):
    if script(RUN, "cuModuleLoad", cubin, sim=PASCAL).methods:
        pytest.skip("this machine has an nvdisasm in one of the usual places")


@pytest.mark.parametrize("how", LOADS)
def test_every_way_of_loading_runs_it(how, tool):
    text = "print(launch(Code(*args).kernel('twice_plus_bias'), 10))"
    done = script(text, how, kernels("fatbin", *TURING), sim=PASCAL, env=tool.env)
    assert (done.out, done.methods, done.causes) == ("25\n", {"lift"}, {"no-code-for-gpu"})


@pytest.mark.parametrize(
    ("gpu", "runtime", "loading"),
    [
        (50, "shared", "LAZY"),
        (60, "static", "EAGER"),
        (70, "shared", "EAGER"),
        (121, "static", "LAZY"),
    ],
)
def test_a_program_hears_sm_75_on_older_and_newer_gpus(gpu, runtime, loading, tool):
    program = tiles(*nvcc.cubin_for(75, 90), runtime=runtime)
    env = tool.env | {"CUDA_MODULE_LOADING": loading}
    done = shimmed.run(program, sim=f"--gpu sm_{gpu} --driver 13.0", env=env)
    assert (done.out, done.methods) == ("told 75, sum 2080\n", {"lift"})
    assert "is sm_75, because its device code is for sm_75" in done.err


def test_kernels_and_the_host_share_one_instance_of_a_variable(tool):
    text = """
        code = Code(*args)
        write(code.variable("bias"), 100)
        launch(code.kernel("raise_bias"), 20)
        print(launch(code.kernel("twice_plus_bias"), 1), read(code.variable("bias")))
        print(read(code.variable("unused_by_kernels")))
    """
    done = script(text, "cuLibraryLoadData", kernels("cubin", *TURING), sim=PASCAL, env=tool.env)
    assert done.out == "122 120\n77\n"


def test_the_ptx_version_is_that_of_the_source_from_the_cache_too(tool, tmp_path):
    cubin = cubin_of(tmp_path / "low.cubin", kernel("k"), target=52)
    text = "print(get('cuFuncGetAttribute', PTX_VERSION, Code(*args).function('k'), kind=c.c_int))"
    for _ in range(2):
        assert script(text, "cuModuleLoad", cubin, sim=PASCAL, env=tool.cached).out == "52\n"
    assert tool.runs == 1


def test_a_kernel_that_cannot_be_lifted_or_is_skipped_is_refused_alone(adders, tool):
    text = "code = Code(*args); print(*(status(code.kernel, k) for k in ('texture', 'add_1', 'add_2')))"
    env = tool.env | {"GPUSHIM_SKIP": "kernel=add_2"}
    done = script(text, "cuModuleLoad", adders, sim=PASCAL, env=env)
    assert done.out == "209 0 209\n"
    refusals = [(e["kernel"]["name"], e["method"]) for e in done.of("refusal")]
    assert refusals == [("texture", "lift"), ("add_2", "lift")]


def test_only_the_kernels_in_use_are_lifted_and_only_once(adders, tool):
    for _ in range(2):
        done = script(RUN, "cuModuleLoad", adders, sim=PASCAL, env=tool.cached)
        assert (done.out, tool.runs) == ("42\n", 1)
    assert done.of("repair")[-1]["detail"] == "sm_75 to sm_61, from the cache"


def test_eager_loading_lifts_many_kernels_with_one_nvdisasm(adders, tool):
    text = f"code = Code(*args); print(*(launch(code.kernel(f'add_{{n}}')) for n in range({MANY})))"
    env = tool.env | {"CUDA_MODULE_LOADING": "EAGER"}
    alone = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "  # no standby
    done = script(alone + text, "cuModuleLoad", adders, sim=PASCAL, env=env)
    assert (done.out.split(), tool.runs) == ([str(n) for n in range(MANY)], 4)


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("GPUSHIM_SKIP", "method=lift", "GPUSHIM_SKIP has method=lift"),
        ("GPUSHIM_SKIP", "library=tiles", "GPUSHIM_SKIP has library=tiles"),
        ("GPUSHIM_REPAIR", "off", "GPUSHIM_REPAIR=off"),
        ("CUDA_FORCE_PTX_JIT", 1, "Try without CUDA_FORCE_PTX_JIT"),
        ("CUDA_DISABLE_PTX_JIT", 1, "Try without CUDA_DISABLE_PTX_JIT"),
    ],
)
def test_where_lifting_is_off_the_program_hears_the_truth(variable, value, words, tool):
    done = shimmed.run(tiles(*nvcc.cubin_for(75, 90)), sim=PASCAL, env=tool.env | {variable: value})
    assert (done.out, done.methods, tool.runs) == ("failed 209\n", set(), 0)
    assert words in done.err


def test_without_an_nvdisasm_the_program_hears_the_truth_and_how_to_get_one(adders):
    needs_no_nvdisasm_by_default(adders)
    program = tiles(*nvcc.cubin_for(75, 90))
    done = shimmed.run(program, sim=PASCAL)
    assert (done.out, done.methods) == ("failed 209\n", set()) and INSTALL in done.err
    found = judgement(program, *PASCAL.split())
    assert found["verdict"] == "fails" and INSTALL in str(found)
    assert INSTALL in command("lower", adders, *PASCAL.split(), "-o", "-").err


@pytest.mark.parametrize("site", ["lib/python3.12/site-packages", "."], ids=["pipx", "target"])
def test_the_nvdisasm_that_pip_put_beside_gpushim_is_found(site, adders, tool, tmp_path):
    (tmp_path / site / "nvidia/cu13/bin").mkdir(parents=True)
    (tmp_path / site / "nvidia/cu13/bin/nvdisasm").symlink_to(tool.path)
    (tmp_path / "lib").mkdir(exist_ok=True)
    shim = shutil.copy(SHIM, tmp_path / "lib")
    done = script(RUN, "cuModuleLoad", adders, sim=PASCAL, preload=shim)
    assert (done.out, tool.runs) == ("42\n", 1)


@pytest.mark.parametrize("fault", ["exit 3", "echo nonsense", '"{}" "$@" | head -n 6'])
def test_a_faulty_nvdisasm_refuses_the_kernel_until_it_is_replaced(fault, adders, tool):
    needs_no_nvdisasm_by_default(adders)
    tool.does(fault.format(tool.real))
    done = script(RUN, "cuModuleLoad", adders, sim=PASCAL, env=tool.cached)
    assert done.out == "failed 209\n" and done.of("refusal")[0]["kernel"]["name"] == "add_1"
    tool.does(f'exec "{tool.real}" "$@"')
    assert script(RUN, "cuModuleLoad", adders, sim=PASCAL, env=tool.cached).out == "42\n"


def test_nvidias_closed_code_is_never_disassembled(adders, tool, tmp_path):
    linked_in = cubin_of(
        tmp_path / "static.cubin", kernel("add_1") + kernel("volta_sgemm_32x32_nn")
    )
    done = script(RUN, "cuModuleLoad", linked_in, sim=PASCAL, env=tool.env)
    assert done.out == "failed 209\n" and "from NVIDIA's cuBLAS" in done.err
    by_name = shutil.copy(adders, tmp_path / "libcublas.so.13")
    for path in (linked_in, by_name):
        for words in (("lower", "-o", "-"), ("prepare",)):
            done = command(*words, path, *PASCAL.split(), env=tool.cached)
            assert done.status != 0 and "NVIDIA's" in done.err
    assert tool.runs == 0


@pytest.mark.parametrize(("ptx", "told", "method"), [(75, 75, "lower-target"), (90, 75, "lift")])
def test_the_nearest_target_serves_and_ptx_wins_a_tie(ptx, told, method, tool):
    done = shimmed.run(tiles(*TURING, *nvcc.ptx_for(ptx)), sim=PASCAL, env=tool.env)
    assert (done.out, done.methods) == (f"told {told}, sum 2080\n", {method})


@pytest.mark.parametrize("gpu", [61, 120])
def test_a_script_that_has_heard_the_truth_gets_no_lifted_code(gpu, adders, tool):
    sim = f"--gpu sm_{gpu} --driver 12.9"
    done = script("capability();" + RUN, "cuModuleLoad", adders, sim=sim, env=tool.env)
    assert done.out == "failed 209\n" and "GPUSHIM_REPAIR=all" in done.err


@pytest.mark.parametrize(
    ("code", "result"),
    [(nvcc.cubin_for(120), -209), (nvcc.ptx_for(120), -209), (nvcc.cubin_for(75, 120), RIGHT_SUM)],
)
def test_an_extension_for_the_real_gpu_runs_its_sm_75_code_or_is_refused(code, result, tool):
    main = member("main", "-DBULKY", *TURING)
    extension = member("extension", *code, asks_through="main", needs=[main])
    text = "main = c.CDLL(args[0]); print(main.sum_main(), c.CDLL(args[1]).sum_extension())"
    done = script(text, main, extension, sim="--gpu sm_120 --driver 13.0", env=tool.env)
    assert done.out == f"{RIGHT_SUM} {result}\n"


@pytest.mark.parametrize("flags", [(), ("-lineinfo",)])
def test_a_cubin_that_is_compiled_for_the_answer_runs_through_a_binding(flags, tool, tmp_path):
    # As Triton's binding does, this one loads code and never asks.
    loader = "int load(void** module, char* path) { return cuModuleLoad(module, path); }"
    binding = cc.library(tmp_path / "libbinding.so", loader, "-fno-optimize-sibling-calls")
    text = """
        module = P()
        c.CDLL(args[0]).ask_main(), capability(), c.CDLL("libcuda.so.1", c.RTLD_GLOBAL)
        c.CDLL(args[1]).load(c.byref(module), args[2].encode())
        print(launch(get("cuModuleGetFunction", module, b"architecture")))
    """
    main, cubin = member("main", "-DBULKY", *TURING), kernels("cubin", *TURING, *flags)
    done = script(text, main, binding, cubin, sim=PASCAL, env=tool.env)
    assert (done.out, tool.runs) == ("75\n", 0 if flags else 1)


@pytest.mark.parametrize(("name", "status"), [("cuda_utils.cpython-312.so", 0), ("other.so", 209)])
def test_of_the_bindings_that_ask_too_only_tritons_gets_that_code(name, status, tool, tmp_path):
    loader = """int load(void** module, char* path) {
        int major; cuDeviceGetAttribute(&major, 75, 0); return cuModuleLoad(module, path); }"""
    binding = cc.library(tmp_path / name, loader, "-fno-optimize-sibling-calls")
    text = """
        c.CDLL(args[0]).ask_main(), c.CDLL("libcuda.so.1", c.RTLD_GLOBAL)
        print(c.CDLL(args[1]).load(c.byref(P()), args[2].encode()))
    """
    main, cubin = member("main", "-DBULKY", *TURING), kernels("cubin", *TURING, "-lineinfo")
    done = script(text, main, binding, cubin, sim="--gpu sm_61 --driver 13.0", env=tool.env)
    assert done.out == f"{status}\n"


def test_a_program_of_paddles_shape_runs_on_a_p100(tool):
    # Each file has a static runtime, and the one that asks has no kernel.
    query = member("query", kernel=False, runtime="static")
    phi = member(
        "phi", *nvcc.cubin_for(75, 80), asks_through="query", needs=[query], runtime="static"
    )
    text = "phi = c.CDLL(args[0]); print(phi.ask_query(), phi.sum_phi())"
    done = script(text, phi, sim="--gpu sm_60 --driver 13.0", env=tool.env)
    assert done.out == f"75 {RIGHT_SUM}\n"


@pytest.mark.parametrize(("ptx", "method"), [((), "lift"), ((90,), "lower-target")])
def test_linked_machine_code_is_lifted_unless_its_objects_have_ptx(ptx, method, tool):
    program = tiles("-rdc=true", *TURING, *nvcc.ptx_for(*ptx))
    done = shimmed.run(program, sim=PASCAL, env=tool.env)
    assert done.out.endswith("sum 2080\n") and done.methods == {method}


def test_a_pack_comes_before_lifting_and_leaves_it_the_other_kernels(tool, tmp_path):
    entry = {"match": "negate", "donor": packing.code("plain", *nvcc.ptx_for(75))}
    env = packing.pack(tmp_path / "pack", entry) | tool.env
    text = "code = Code(*args); print(launch(code.kernel('negate'), 5), launch(code.kernel('triple'), 5))"
    done = script(text, "cuModuleLoad", packing.machine_code("plain"), sim=PASCAL, env=env)
    assert (done.out, list(packing.supplied(done)), tool.runs) == ("-5 15\n", ["negate"], 1)


def test_a_donor_for_the_real_gpu_leaves_the_program_the_true_capability(tool):
    ptx = nvcc.compile_to("ptx", PROGRAMS / "tiles.cu", *nvcc.ptx_for(120))
    env = tool.env | {"GPUSHIM_DONORS": tiles(*nvcc.cubin_for(75, 120))}
    sim = f"--gpu sm_120 --driver 13.0 --cubin-ptx {ptx}"
    done = shimmed.run(tiles(*TURING), sim=sim, env=env)
    assert (done.out, done.methods) == ("told 120, sum 2080\n", {"pack"})


def test_a_module_that_is_unloaded_leaves_nothing_in_memory(adders, tool):
    text = """
        class Heap(c.Structure):
            _fields_ = [("before", c.c_int * 7), ("used", c.c_int), ("after", c.c_int * 2)]
        heap, used = c.CDLL(None).mallinfo, [0] * 100
        heap.restype = Heap
        for turn in range(len(used)):
            Code(*args).unload()
            used[turn] = heap().used
        print(used[-1] - used[49])
    """
    env = tool.env | {"GPUSHIM_TRACE": "off", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    assert int(script(text, "cuModuleLoad", adders, sim=PASCAL, env=env).out) < 50 * 40


def test_inspect_predicts_it_from_the_headers(tool):
    found = judgement(tiles(*nvcc.cubin_for(75, 90)), *PASCAL.split(), env=tool.env)
    assert (found["verdict"], found["methods"], tool.runs) == ("repairable", ["lift"], 0)


def test_prepare_lifts_a_module_with_one_nvdisasm_and_the_shim_needs_no_other(adders, tool):
    done = command("prepare", adders, *PASCAL.split(), "--json", env=tool.cached)
    (found,) = json.loads(done.out)["files"]
    assert (found["kernels"], [one["name"] for one in found["refused"]]) == (MANY, ["texture"])
    text = f"code = Code(*args); print(*(launch(code.kernel(f'add_{{n}}')) for n in range({MANY})))"
    done = script(
        text + "; code.kernel('texture')", "cuModuleLoad", adders, sim=PASCAL, env=tool.cached
    )
    assert (done.out.split(), tool.runs) == ([*map(str, range(MANY)), "failed", "209"], 1)


def test_prepare_finds_the_nvdisasm_in_the_environment_of_the_code(adders, tool, tmp_path):
    site = tmp_path / "lib/python3.12/site-packages"
    (site / "triton/backends/nvidia/bin").mkdir(parents=True)
    (site / "triton/backends/nvidia/bin/nvdisasm").symlink_to(tool.path)
    needs_no_nvdisasm_by_default(adders)
    done = command("prepare", shutil.copy(adders, site), *PASCAL.split(), "--cache", tmp_path / "c")
    assert f"{MANY} kernels prepared" in done.out and tool.runs == 1


@pytest.mark.parametrize(("kind", "gpu"), [("cubin", 50), ("fatbin", 120)])
def test_lower_takes_a_cubin_or_a_fat_binary(kind, gpu, tool, tmp_path):
    code, out = kernels(kind, *TURING), tmp_path / "out.ptx"
    done = command("lower", code, "--gpu", gpu, "--driver", "12.9", "-o", out, env=tool.env)
    names = re.findall(r"\.entry (\w+)", kernels("ptx", *nvcc.ptx_for(75)).read_text())
    assert (done.status, set(re.findall(r"\.entry (\w+)", out.read_text()))) == (0, set(names))
    ptxas = fetched("ptxas-12.9") / "bin" / "ptxas"
    subprocess.run([ptxas, f"-arch=sm_{gpu}", out, "-o", tmp_path / "out.cubin"], check=True)


def test_lower_lifts_one_kernel_or_names_its_refusal(adders, tool):
    def lower(name):
        return command("lower", adders, *PASCAL.split(), "--kernel", name, "-o", "-", env=tool.env)

    assert re.findall(r"\.entry (\w+)", lower("add_3").out) == ["add_3"]
    done = lower("texture")
    assert done.status == 1 and done.err.startswith("refused texture: ")


def test_the_wheel_depends_on_the_package_that_the_message_names():
    project = (SOURCE / "pyproject.toml").read_text()
    assert re.search(rf'^dependencies = \["{INSTALL.strip("`").split()[-1]}\b', project, re.M)
