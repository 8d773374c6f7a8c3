"""PTX for a newer GPU, kernel by kernel."""

import nvcc
import pytest
import shimmed
from client import LOADS, kernels, script
from places import SOURCE

PASCAL = "--gpu sm_61 --driver 12.9"
SM_90 = nvcc.ptx_for(90)
BOTH = ["cuModuleLoadData", "cuLibraryLoadData"]


def fatbin():
    return kernels("fatbin", *SM_90)


@pytest.mark.parametrize("how", LOADS)
def test_kernels_run_and_share_their_variables(how):
    text = """
        code = Code(*args)
        write(code.variable("bias"), 100)
        launch(code.kernel("raise_bias"), 20)
        print(launch(code.kernel("twice_plus_bias"), 1), read(code.variable("bias")))
        print(launch(code.kernel("through_bf16"), 259, "capture"), read(code.variable("unused_by_kernels")))
        function = code.function("through_bf16")
        print(*(get("cuFuncGetAttribute", key, function, kind=c.c_int) for key in (PTX_VERSION, BINARY_VERSION)))
        print(status(code.kernel, "absent"))
    """
    assert script(text, how, fatbin(), sim=PASCAL, preload=None).out == "failed 209\n"
    done = script(text, how, fatbin(), sim=PASCAL)
    assert done.out == "122 120\n260 77\n90 90\n500\n"
    assert (done.of("failure")[0]["cause"], done.methods) == (
        "ptx-target-too-high",
        {"lower-target"},
    )


def test_bare_ptx_that_the_driver_calls_invalid_is_lowered():
    text = "print(launch(Code(*args).kernel('through_bf16'), 259))"
    done = script(text, "cuModuleLoadData", kernels("ptx", *SM_90), sim="--gpu sm_50 --driver 12.0")
    assert done.out == "260\n"


@pytest.mark.parametrize("how", BOTH)
def test_only_the_kernels_that_are_used_are_lowered_and_all_are_unloaded(how, tmp_path):
    text = """
        code = Code(*args)
        for name in ("through_bf16", "architecture", "through_bf16"):
            code.kernel(name)
        code.unload()
    """
    done = script(text, how, fatbin(), sim=f"{PASCAL} --log {tmp_path}/log")
    lowered = [event["kernel"]["name"] for event in done.of("repair") if "kernel" in event]
    assert lowered == ["through_bf16", "architecture"]
    calls = [line.split()[:2] for line in (tmp_path / "log").read_text().splitlines()]
    loads, unloads = (
        [n for n, s in calls if word in n and s == "0"] for word in ("LoadData", "Unload")
    )
    assert len(loads) == len(unloads) >= 3


@pytest.mark.parametrize("how", BOTH)
def test_a_kernel_with_no_faithful_sequence_is_refused_alone_and_by_name(how):
    text = "code = Code(*args); print(status(code.kernel, 'needs_clusters'), launch(code.kernel('architecture')))"
    done = script(text, how, fatbin(), sim=PASCAL)
    (refusal,) = done.of("refusal")
    assert done.out == "209 90\n"
    assert refusal["kernel"]["name"] == "needs_clusters" and "barrier.cluster" in refusal["reason"]
    assert "cannot run needs_clusters" in done.err


def test_with_eager_loading_a_refusal_waits_for_the_launch():
    text = "kernel = Code(*args).kernel('needs_clusters'); print(status(launch, kernel))"
    done = script(
        text, "cuLibraryLoadData", fatbin(), sim=PASCAL, env={"CUDA_MODULE_LOADING": "EAGER"}
    )
    assert done.out == "209\n"
    assert done.of("refusal")[0]["api"] == "cuLaunchKernel"


@pytest.mark.parametrize("how", [*BOTH, "cuLinkAddData"])
def test_a_stub_is_found_but_never_launched(how):
    text = """
        stub = Code(*args).function("stub_from_sm_90")
        ways = ("cuLaunchKernel", "cuLaunchKernel_ptsz", "cuLaunchKernelEx", "cuLaunchCooperativeKernel")
        print(*{status(launch, stub, 1, way) for way in (*ways, "cuGraphAddKernelNode", "capture")})
    """
    done = script(text, how, fatbin(), sim=PASCAL)
    assert done.out == "209\n"
    assert "stub" in done.of("refusal")[0]["reason"]


def test_the_overlap_attribute_goes_with_griddepcontrol(tmp_path):
    text = "print(launch(Code(*args).kernel('overlaps'), 7, 'cuLaunchKernelEx'))"
    for gpu, attributes in (("sm_90", " attributes=6"), ("sm_61", "")):
        log = tmp_path / gpu
        assert (
            script(text, "cuModuleLoadData", fatbin(), sim=f"--gpu {gpu} --log {log}").out == "7\n"
        )
        assert f"cuLaunchKernelEx 0 kernel=overlaps{attributes}\n" in log.read_text()


@pytest.mark.parametrize("how", BOTH)
def test_the_parts_look_like_one_module(how):
    text = """
        code = Code(*args)
        count, listing, naming, owner = (
            ("cuLibraryGetKernelCount", "cuLibraryEnumerateKernels", "cuKernelGetName", "cuKernelGetLibrary")
            if code.is_library
            else ("cuModuleGetFunctionCount", "cuModuleEnumerateFunctions", "cuFuncGetName", "cuFuncGetModule")
        )
        handles = (P * get(count, code.handle, kind=c.c_uint))()
        call(listing, handles, len(handles), code.handle)
        print(sorted(get(naming, P(handle), kind=c.c_char_p) for handle in handles))
        print({get(owner, P(handle)).value for handle in handles} == {code.handle.value})
    """
    native = script(text, how, fatbin(), sim="--gpu sm_90", preload=None).out
    assert "needs_clusters" in native and native.endswith("True\n")
    assert script(text, how, fatbin(), sim=PASCAL).out == native


@pytest.mark.parametrize(("kind", "heard"), [("fatbin", 90), ("ptx", 120)])
def test_locked_ptx_is_unlocked_for_a_newer_gpu(kind, heard):
    # Only a build, and not PTX that was made at run time, has a host half for its target.
    text = "print(launch(Code(*args).kernel('through_bf16'), 259), capability())"
    code = kernels(kind, *nvcc.ptx_for("90a"))
    done = script(text, "cuLibraryLoadData", code, sim="--gpu sm_120")
    assert (done.out, done.causes) == (f"260 {heard}\n", {"ptx-arch-locked"})


@pytest.mark.parametrize("stage", ["get-kernel", "get-function", "launch"])
@pytest.mark.parametrize("first", [0, 1])
def test_one_kernel_handle_serves_gpus_of_three_kinds(first, stage):
    text = """
        use_device(int(args[1]))
        code = Code("cuLibraryLoadData", args[0])
        kernel = code.kernel("twice_plus_bias")
        for ordinal in range(3):
            use_device(ordinal)
            write(code.variable("bias"), 100 * ordinal)
        for ordinal in range(3):
            use_device(ordinal)
            function = get("cuKernelGetFunction", kernel)
            version = get("cuKernelGetAttribute", PTX_VERSION, kernel, ordinal, kind=c.c_int)
            print(launch(kernel, 1), launch(function, 2), version)
    """
    done = script(text, fatbin(), first, sim=f"--gpu sm_90,sm_61,sm_75 --lazy-error {stage}")
    assert done.out == "2 4 90\n102 104 90\n202 204 90\n"
    assert {event["device"]["sm"] for event in done.of("repair")} == {61, 75}


def test_an_old_gpu_that_the_program_does_not_use_changes_nothing():
    text = "print(launch(Code(*args).kernel('architecture')))"
    done = script(text, "cuLibraryLoadData", fatbin(), sim="--gpu sm_90,sm_61")
    assert (done.out, done.err, done.events) == ("90\n", "", [])


def test_relocatable_device_code_is_lowered():
    sources = [
        SOURCE / "tests" / "simgpu" / "programs" / name for name in ("caller.cu", "callee.cu")
    ]
    done = shimmed.run(nvcc.program(sources, "-rdc=true", *SM_90), sim=PASCAL)
    assert (done.out, done.methods) == ("42\n", {"lower-target"})


@pytest.mark.parametrize("how", [*BOTH, "cuLinkAddData"])
def test_pretending_lowers_on_a_gpu_that_needs_nothing(how):
    text = "code = Code(*args); print(launch(code.kernel('through_bf16'), 259), status(code.kernel, 'needs_clusters'))"
    assert script(text, how, fatbin(), sim="--gpu sm_90").out == "260 0\n"
    done = script(text, how, fatbin(), sim="--gpu sm_90", env={"GPUSHIM_PRETEND": "SM_60,12.0"})
    assert done.out == "260 209\n"
    assert "lower-target" in done.methods


def test_machine_code_alone_is_explained_and_keeps_its_error():
    image = kernels("fatbin", *nvcc.cubin_for(80, 90))
    done = script(
        "launch(Code(*args).kernel('architecture'))", "cuLibraryLoadData", image, sim="--gpu sm_120"
    )
    (failure,) = done.of("failure")
    assert (done.out, failure["cause"]) == ("failed 209\n", "no-code-for-gpu")
    assert "machine code for sm_80 90, and no PTX" in failure["message"]
    assert "CUDA 12.8 or later" in failure["advice"]


@pytest.mark.parametrize("how", [*BOTH, "cuLinkAddData"])
def test_old_warp_instructions_that_the_compiler_rejects_are_raised(how, tmp_path):
    (tmp_path / "old.ptx").write_text(""".version 6.4
        .target sm_70
        .address_size 64
        .visible .entry neighbour(.param .u64 out, .param .u32 unused) {
          .reg .b32 lane, other; .reg .b64 address; .reg .pred first;
          ld.param.u64 address, [out];
          mov.u32 lane, %laneid;
          shfl.bfly.b32 other, lane, 5, 31;
          setp.eq.u32 first, lane, 0;
          @first st.u32 [address], other;
        }""")
    text = "print(launch(Code(*args).function('neighbour'), threads=32))"
    assert script(text, how, tmp_path / "old.ptx", sim="", preload=None).out == "failed 218\n"
    done = script(text, how, tmp_path / "old.ptx", sim="--lazy-error get-kernel")
    assert (done.out, done.causes) == ("5\n", {"ptx-too-old"})


def test_a_link_for_a_newer_gpu_than_the_machines_is_left_alone():
    text = """
        state, data = P(), Path(args[0]).read_bytes() + b"\\0"
        call("cuLinkCreate_v2", 1, c.byref(c.c_int(9)), c.byref(P(90)), c.byref(state))
        print(status(call, "cuLinkAddData_v2", state, 1, data, c.c_size_t(len(data)), b"in", 0, None, None))
    """
    alone, done = (
        script(text, kernels("ptx", *SM_90), sim=PASCAL, **how) for how in ({"preload": None}, {})
    )
    assert (done.out, done.methods) == (alone.out, set())
