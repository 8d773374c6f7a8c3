"""Repaired kernels that want more shared memory than the GPU has.

A right result is the one that the same script prints with no shim, on a GPU that has the memory.
"""

import subprocess
from textwrap import dedent

import nvcc
import pytest
import shimmed
from client import PROGRAMS, script
from places import GPUSHIM, fetched

SOURCE = PROGRAMS / "shared_memory.cu"
PASCAL = "--gpu sm_61 --driver 13.0"
KIB = 1024
PRELUDE = """
import zlib
code, KIB, size, LIMIT, STATIC = Code(*args), 1024, c.c_size_t, 8, 1
def allow(kernel, bytes):
    if code.is_library:
        return call("cuKernelSetAttribute", LIMIT, bytes, kernel, get("cuCtxGetDevice", kind=c.c_int))
    call("cuFuncSetAttribute", kernel, LIMIT, bytes)
def attribute(name, which):
    return get("cuFuncGetAttribute", which, code.function(name), kind=c.c_int)
class Job:
    def __init__(self, name, bytes, blocks=2, block=(64, 1, 1), more=(), ask=True):
        self.kernel, self.shape = code.kernel(name), (blocks, 1, 1, *block, bytes)
        self.size = size(4 * blocks * block[0] * block[1] * block[2])
        self.values = get("cuMemAlloc_v2", self.size), c.c_int(bytes // 4), *more
        self.each = pointers(*self.values)
        if ask:
            allow(self.kernel, bytes)
    def launch(self, stream=None, how="cuLaunchKernel"):
        call(how, self.kernel, *self.shape, stream, self.each, None)
        return self
    def node(self):
        handles = (0, self.kernel.value) if code.is_library else (self.kernel.value, 0)
        return struct.pack("P7I4P", handles[0], *self.shape, c.addressof(self.each), 0, handles[1], 0)
    def config(self):
        return struct.pack("7IPPI4x", *self.shape, 0, 0, 0)
    def words(self):
        found = (c.c_uint * (self.size.value // 4))()
        call("cuCtxSynchronize"), call("cuMemcpyDtoH_v2", found, self.values[0], self.size)
        return list(found)
    def result(self):
        return zlib.crc32(repr(self.words()).encode())
    def is_reversed(self):
        '''Whether it left what `reverse` should.'''
        words, threads = self.shape[6] // 4, self.shape[3] * self.shape[4] * self.shape[5]
        return self.words() == [
            sum((7 * (words - 1 - i) + block) * (i + 1) for i in range(thread, words, threads)) % 2**32
            for block in range(self.shape[0]) for thread in range(threads)]
def captured(*jobs):
    stream, graph = get("cuStreamCreate", 0), P()
    call("cuStreamBeginCapture_v2", stream, 0)
    for job in jobs:
        job.launch(stream)
    call("cuStreamEndCapture", stream, c.byref(graph))
    return graph
def only_node(graph):
    call("cuGraphGetNodes", graph, c.byref(node := P()), c.byref(size(1)))
    return node
"""
WAYS = [
    "reverse",
    "widths",
    "with_static",
    "generic",
    "atomics",
    "matrices",
    "fragments",
    "own_size",
    "early_exits",
]
EVERY_WAY = "for name in {}: print(name, Job(name, {}).launch().result())"


def ptx(target=80, *flags):
    return nvcc.compile_to("ptx", SOURCE, *nvcc.ptx_for(target), *flags)


def run(text, sim=PASCAL, how="cuModuleLoadData", code=None, **options):
    return script(PRELUDE + dedent(text), how, code or ptx(), sim=sim, **options)


def on(gpu):
    return f"--gpu sm_{gpu} --driver 13.0"


def healthy(text, gpu=80, **options):
    done = run(text, on(gpu), preload=None, **options)
    assert "failed" not in done.out, done.err
    return done.out


def spilled(done):
    return [e["kernel"]["name"] for e in done.of("repair") if e["method"] == "spill-shared"]


def said(done):
    return " ".join(done.err.split())


@pytest.mark.parametrize(
    ("source", "gpu", "kib"), [(80, 61, 70), (80, 70, 110), (80, 75, 163), ("90a", 120, 227)]
)
def test_every_way_of_using_the_memory_gives_the_same_result(source, gpu, kib):
    ways = [*WAYS, "copies"]
    text, code = EVERY_WAY.format(ways, (kib - 5) * KIB), ptx(source)
    done = run(text, on(gpu), code=code)
    assert done.out == healthy(text, str(source).rstrip("a"), code=code), done.err
    assert spilled(done) == ways
    assert said(done).count("The rest goes in ordinary GPU memory, which is slower.") == 1


@pytest.mark.parametrize("name", ["reverse", "generic"])
def test_an_access_far_past_the_end_faults_as_it_does_natively(name):
    text = f"""
        job = Job("{name}", 70 * KIB)
        job.values[1].value = 200 * KIB // 4
        job.launch().words()
        """
    for done in run(text, on(80), preload=None), run(text):
        assert "failed" in done.out and "700" in done.out, done.out + done.err


def test_a_debug_build_gives_the_same_result():
    text, code = EVERY_WAY.format(["with_static", "generic"], 65 * KIB), ptx(80, "-G")
    assert run(text, on(75), code=code).out == healthy(text, code=code)


@pytest.mark.parametrize(("source", "gpu", "kib"), [(75, 61, 59), (80, 75, 100)])
def test_lifted_machine_code_gives_the_same_result(source, gpu, kib):
    code = nvcc.compile_to("cubin", SOURCE, *nvcc.cubin_for(source))
    ways = [*WAYS, "variables"]
    text = "write(code.variable('factors'), 3)\n" + EVERY_WAY.format(ways, kib * KIB)
    done = run(text, on(gpu), code=code, env={"GPUSHIM_LIBRARIES": fetched("binutils") / "bin"})
    assert done.out == healthy(text, source, code=ptx(source)), done.err
    assert spilled(done) == ways
    assert "lift" in done.methods


@pytest.mark.parametrize("block", [(1, 1, 1), (33, 1, 1), (8, 4, 3), (1024, 1, 1)])
def test_any_shape_of_block_works(block):
    assert (
        run(f"print(Job('reverse', 50 * KIB, 2, {block}).launch().is_reversed())").out == "True\n"
    )


def test_each_thread_of_a_large_block_has_a_row_for_its_matrices():
    text = "print(Job('matrices', 80 * KIB, 1, (16, 8, 8)).launch().result())"
    assert run(text, on(75)).out == healthy(text)


def test_a_launch_that_fits_runs_the_kernel_itself(tmp_path):
    text = """
        allow(code.kernel("reverse"), 64 * KIB)
        for kib in 48, 1:
            print(Job("reverse", kib * KIB, ask=False).launch().is_reversed())
    """
    done = run(text, f"{PASCAL} --log {tmp_path}/log")
    assert (done.out, spilled(done)) == ("True\nTrue\n", [])
    assert (tmp_path / "log").read_text().count("cuMemAlloc") == 2


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData"])
def test_the_limit_is_the_one_that_was_last_set(how):
    text = """
        for kib in 10, 60, 163, 164, 100, 20:
            print(status(allow, code.kernel("reverse"), kib * KIB), attribute("reverse", LIMIT) // KIB, end=" ")
            print(*(status(Job("reverse", k * KIB, 1, ask=False).launch) for k in (8, 40, 55, 120)))
        print(status(allow, code.kernel("with_static"), 160 * KIB), attribute("with_static", STATIC) > 4000)
    """
    assert run(text, how=how).out == healthy(text, how=how)


@pytest.mark.parametrize(
    "launch",
    [
        'job.launch(how="cuLaunchKernel_ptsz")',
        'call("cuLaunchKernel", code.function("reverse"), *job.shape, None, job.each, None)',
        'call("cuLaunchKernelEx", job.config(), job.kernel, job.each, None)',
        "run_graph(captured(job))",
        "get('cuGraphAddKernelNode_v2', graph, None, size(0), job.node()), run_graph(graph)",
        "get('cuGraphAddNode', graph, None, size(0), (bytes(16) + job.node()).ljust(256, b'\\0')); "
        "run_graph(graph)",
        "call('cuGraphKernelNodeSetParams_v2', only_node(small), job.node()), run_graph(small)",
        "ready = get('cuGraphInstantiateWithFlags', small, c.c_uint64(0)); "
        "call('cuGraphExecKernelNodeSetParams_v2', ready, only_node(small), job.node()); "
        "call('cuGraphLaunch', ready, None)",
    ],
)
def test_every_way_of_launching_gets_the_copy(launch):
    text = f"""
        graph, small, job = get("cuGraphCreate", 0), captured(Job("reverse", KIB)), Job("reverse", 60 * KIB)
        {launch}
        print(job.is_reversed())
    """
    assert run(text, how="cuLibraryLoadData").out == "True\n"


def test_large_parameters_reach_the_copy():
    text = """
        many = (c.c_uint * 2000)(*range(2000))
        print(Job("many_parameters", 60 * KIB, more=[many]).launch().result())
    """
    assert run(text).out == healthy(text)


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData"])
def test_the_copy_shares_the_variables_of_the_kernel(how):
    text = """
        managed = get("cuLibraryGetManaged", None, code.handle, b"managed_factor") if code.is_library else code.variable("managed_factor")
        for kib in 60, 4, 61:
            for i in range(4):
                write(P(code.variable("factors").value + 4 * i), kib + i)
            write(managed, kib)
            print(Job("variables", kib * KIB, 1).launch().result(), read(code.variable("launches")))
    """
    code = ptx(80, "-DRARE_VARIABLES")
    done = run(text, how=how, code=code)
    assert done.out == healthy(text, how=how, code=code), done.err


def test_a_kernel_reads_the_size_of_each_launch():
    text = "print(*(Job('own_size', kib * KIB).launch().is_reversed() for kib in (50, 60, 50)))"
    assert run(text).out == "True True True\n"


def test_as_many_blocks_as_the_gpu_holds_each_have_their_own_memory():
    text = """
        allow(kernel := code.kernel("together"), 50 * KIB)
        each = get("cuOccupancyMaxActiveBlocksPerMultiprocessor", kernel, 64, size(50 * KIB), kind=c.c_int)
        blocks = each * get("cuDeviceGetAttribute", 16, 0, kind=c.c_int)
        print(blocks, Job("together", 50 * KIB, blocks).launch(how="cuLaunchCooperativeKernel").is_reversed())
        Job("together", 50 * KIB, blocks + 1).launch(how="cuLaunchCooperativeKernel")
    """
    assert run(text).out == "40 True\nfailed 720\n"


@pytest.mark.parametrize("name", ["crowded", "early_exits"])
def test_blocks_wait_for_a_slab_and_each_gives_its_own_back(name):
    """This GPU's pool has two."""
    text = f"print(*(Job('{name}', 50 * KIB, 9).launch().result() for _ in range(2)))"
    assert run(text, on(62)).out == healthy(text)


def test_the_best_block_size_is_one_that_can_be_launched():
    text = """
        allow(kernel := code.kernel("reverse"), 100 * KIB)
        def best(bytes_for, fixed):
            grid, block = c.c_int(), c.c_int()
            callback = bytes_for and c.CFUNCTYPE(size, c.c_int)(bytes_for)
            call("cuOccupancyMaxPotentialBlockSize", c.byref(grid), c.byref(block), kernel, callback, size(fixed), 0)
            bytes = bytes_for(block.value) if bytes_for else fixed
            return block.value, Job("reverse", bytes, 1, (block.value, 1, 1), ask=False).launch().is_reversed()
        print(best(None, 60 * KIB), best(lambda threads: 2 * KIB * threads, 0))
    """
    assert run(text).out == "(1024, True) (32, True)\n"


def test_threads_and_streams_share_one_copy_and_one_pool(tmp_path):
    text = """
        from concurrent.futures import ThreadPoolExecutor
        jobs = [Job(name, 50 * KIB) for name in ["reverse", "own_size"] * 4]
        with ThreadPoolExecutor(4, initializer=use_device) as threads:
            list(threads.map(lambda job: job.launch(get("cuStreamCreate", 1)), jobs))
        print(all(job.is_reversed() for job in jobs))
    """
    done = run(text, f"{PASCAL} --log {tmp_path}/log")
    assert (done.out, sorted(spilled(done))) == ("True\n", ["own_size", "reverse"])
    assert (tmp_path / "log").read_text().count("cuMemAlloc") == 8 + 1


def test_each_context_has_its_own_copy_also_after_a_reset():
    text = """
        def check():
            print(Job("reverse", 70 * KIB).launch().is_reversed())
        check(), call("cuDevicePrimaryCtxReset_v2", 0), use_device(0), check()
        for ordinal in 1, 2, 0:
            use_device(ordinal), check()
        code.unload()
    """
    done = run(text, "--gpu sm_61,sm_80,sm_75 --driver 13.0", "cuLibraryLoadData")
    assert (done.out, len(spilled(done))) == ("True\n" * 5, 3)


def test_unloading_the_module_unloads_the_copy(tmp_path):
    run("Job('reverse', 70 * KIB).launch(), code.unload()", f"{PASCAL} --log {tmp_path}/log")
    log = (tmp_path / "log").read_text()
    assert log.count("cuModuleLoadDataEx 0") == log.count("cuModuleUnload 0") == 3


def test_a_second_run_takes_the_copy_from_the_cache(tmp_path):
    text = "print(Job('variables', 60 * KIB).launch().result())"
    first, second = (run(text, env={"GPUSHIM_CACHE": tmp_path}) for _ in range(2))
    assert first.out == second.out == healthy(text)
    assert second.of("repair")[-1]["detail"].endswith("where a block has 49152, from the cache")


@pytest.mark.parametrize("gpu", [61, 89])
def test_a_kernel_may_declare_as_much_as_its_own_target_allows(gpu):
    code = ptx("90a", "-DSTATIC_WORDS=15001")
    text = """
        print(Job("declared", 0, ask=False).launch().result(), attribute("declared", STATIC) // KIB)
        print(status(Job("declared", 16, ask=False).launch), Job("declared", 60 * KIB).launch().result())
        print(Job("reverse", KIB).launch().result())
    """
    assert run(text, on(gpu), code=code).out == healthy(text, 90, code=code)


def test_a_declaration_that_cannot_be_served_is_not_left_to_trap(tmp_path):
    code = ptx("90a", "-DSTATIC_WORDS=15001")
    text = "Job('declared', 0, ask=False).launch()"
    done = run(text, on(89), "cuLinkAddData", code)
    assert "it declares 60004 bytes of shared memory, and a linked kernel" in said(done)
    done = run("call('cuLaunchGrid', code.kernel('declared'), 1, 1)", code=code)
    assert (done.out, "this deprecated call" in said(done)) == ("failed 801\n", True)
    command = GPUSHIM, "lower", code, "--gpu", "sm_89", "--driver", "13.0", "-o", tmp_path / "k.ptx"
    lowered = subprocess.run(command, capture_output=True, text=True)
    assert "changed declared: it declares too much shared memory" in lowered.stdout


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("by_pointer", {}, "call: a pointer to a function would lead out of a copy of the kernel"),
        ("reverse", {"how": "cuLinkAddData"}, "it was linked from several objects"),
        ("reverse", {"env": {"GPUSHIM_SKIP": "method=spill-shared"}}, "GPUSHIM_SKIP has method"),
    ],
)
def test_a_kernel_with_no_copy_is_refused_with_its_reason(name, options, reason):
    text = f"""
        print(status(Job, "{name}", 70 * KIB), status(Job("{name}", 60 * KIB).launch))
        print(status(Job("{name}", 40 * KIB).launch().words))
    """
    done = run(text, **options)
    assert done.out == "1 1\n0\n"
    assert f"cannot run {name}" in done.err
    assert (
        "it asks for 71680 bytes of shared memory, this GPU gives a block 49152, and the rest "
        f"cannot go in global memory: {reason}" in said(done)
    )
    assert {event["method"] for event in done.of("refusal")} == {"spill-shared"}


def test_an_instruction_that_needs_real_shared_memory_is_refused():
    done = run("Job('transactions', 100 * KIB)", on(120), code=ptx("90a"))
    assert done.out == "failed 1\n"
    assert "mbarrier.arrive.expect_tx.shared.b64: it works only in real shared memory" in said(done)


def test_a_node_s_size_is_not_read_back_wrongly():
    text = """
        node = only_node(captured(Job("reverse", 60 * KIB)))
        call("cuGraphKernelNodeGetParams_v2", node, c.create_string_buffer(72))
    """
    done = run(text)
    assert (done.out, "cannot be read back" in said(done)) == ("failed 801\n", True)


def test_a_launch_fails_if_there_is_no_memory_and_the_next_works():
    text = "job = Job('reverse', 60 * KIB); print(status(job.launch), job.launch().is_reversed())"
    done = run(text, f"{PASCAL} --fail cuMemAlloc=2@2")
    assert done.out == "2 True\n"
    assert "of it failed with CUDA_ERROR_OUT_OF_MEMORY" in said(done)


def test_a_pretended_gpu_has_its_own_limit():
    text = "print(Job('reverse', 200 * KIB).launch().is_reversed())"
    done = run(text, on(90), env={"GPUSHIM_PRETEND": "sm_61"})
    assert (done.out, spilled(done)) == ("True\n", ["reverse"])


@pytest.mark.parametrize("runtime", ["static", "shared"])
@pytest.mark.parametrize(
    ("gpu", "skip", "heard"),
    [(61, "", 64), (61, "method=spill-shared", 48), (70, "", 96), (80, "", 163)],
)
def test_a_program_that_sees_a_later_gpu_hears_of_at_least_64_kib(runtime, gpu, skip, heard):
    program = nvcc.program(PROGRAMS / "shared_memory_limit.cu", *nvcc.ptx_for(80), runtime=runtime)
    done = shimmed.run(program, sim=on(gpu), env={"GPUSHIM_SKIP": skip})
    assert done.out.split() == [str(kib * KIB) for kib in (48, heard, heard, heard, 0)]


def test_a_script_hears_the_true_limit():
    text = "capability(); print(get('cuDeviceGetAttribute', 97, 0, kind=c.c_int))"
    assert script(text, sim=PASCAL).out == "49152\n"
