"""Host fallbacks."""

import pytest
from client import script
from packing import HOPPER, host, machine_code, pack, reasons


def test_a_host_fallback_gets_the_geometry_the_arguments_and_the_stream(tmp_path):
    text = """
        kernel, geometry = Code(*args).kernel("triple"), (1, 2, 3, 4, 5, 6, 7)
        out, value, stream = P(), c.c_int(42), get("cuStreamCreate", 0)
        arguments = pointers(out, value)
        packed, size = c.create_string_buffer(struct.pack("Pi", 0, 43)), c.c_size_t(12)
        extra = (P * 5)(1, c.addressof(packed), 2, c.addressof(size), 0)
        call("cuLaunchKernel", kernel, *geometry, None, arguments, None)
        call("cuLaunchKernel_ptsz", kernel, *geometry, None, None, extra)
        call("cuLaunchKernelEx", struct.pack("7IPPI4x", *geometry, stream.value, 0, 0), kernel, arguments, None)
        print(hex(stream.value), status(call, "cuLaunchKernel", kernel, 0, *geometry[1:], None, arguments, None))
    """
    variables = pack(tmp_path, host("*", "describe"))
    done = script(text, "cuLibraryLoadData", machine_code("plain"), sim=HOPPER, env=variables)
    stream, empty_grid = done.out.split()
    assert empty_grid == "1"
    assert [line for line in done.err.splitlines() if line.startswith("triple")] == [
        f"triple 1,2,3 4,5,6 shared 7 stream {on} sizes 8 4 value {value}"
        for on, value in (("0x1", 42), ("0x2", 43), (stream, 42))
    ]


@pytest.mark.parametrize(
    "symbol, how, out, reason",
    [
        ("enqueue_triple", "capture", "30", ""),
        ("triple", "capture", "failed 209", "does not declare that it can be captured"),
        ("enqueue_triple", "cuGraphAddKernelNode", "failed 209", "cannot be a node of a graph"),
        ("out_of_memory", "cuLaunchKernel", "failed 2", "its host fallback returned an error"),
    ],
)
def test_a_host_fallback_never_reports_work_that_it_did_not_do(symbol, how, out, reason, tmp_path):
    text = "print(launch(Code(*args[:2]).kernel('triple'), 10, args[2]))"
    variables = pack(tmp_path, host("*", symbol))
    done = script(text, "cuModuleLoadData", machine_code("plain"), how, sim=HOPPER, env=variables)
    assert done.out == f"{out}\n"
    assert reason in reasons(done) and reason in done.err


@pytest.mark.parametrize("attribute", [7, 12, 13], ids=["programmatic", "completion", "node"])
def test_a_host_fallback_is_refused_if_its_launch_would_record_an_event_or_give_a_node(
    attribute, tmp_path
):
    text = f"""
        kernel, event = Code(*args).kernel("triple"), get("cuEventCreate", 2)
        out, number = get("cuMemAlloc_v2", c.c_size_t(4)), c.c_int(1)
        asked = c.create_string_buffer(struct.pack("I4xP56x", {attribute}, event.value))
        config = struct.pack("7IPPI4x", 1, 1, 1, 1, 1, 1, 0, 0, c.addressof(asked), 1)
        call("cuLaunchKernelEx", config, kernel, pointers(out, number), None)
    """
    done = script(
        text,
        "cuModuleLoadData",
        machine_code("plain"),
        sim=HOPPER,
        env=pack(tmp_path, host("triple", "triple")),
    )
    assert done.out == "failed 209\n" and "launch's event" in reasons(done)


@pytest.mark.parametrize(
    "size, also_unpacked, status",
    [(16, False, 0), (8, False, 209), (64, False, 209), (12, True, 1)],
)
def test_packed_arguments_must_fit_the_kernels_layout(size, also_unpacked, status, tmp_path):
    text = f"""
        kernel, packed, size = Code(*args).kernel("triple"), c.create_string_buffer(64), c.c_size_t({size})
        extra = (P * 5)(2, c.addressof(size), 1, c.addressof(packed), 0)
        unpacked = pointers(packed, packed) if {also_unpacked} else None
        print(status(call, "cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, unpacked, extra))
    """
    variables = pack(tmp_path, host("*", "describe"))
    done = script(text, "cuModuleLoadData", machine_code("plain"), sim=HOPPER, env=variables)
    assert (done.out, "shared 0 stream" in done.err) == (f"{status}\n", status == 0)


def test_a_fallback_works_in_its_streams_context_and_spoils_no_other_streams_capture(tmp_path):
    text = """
        kernel, out = Code(*args).kernel("triple"), P()
        stream, captured = get("cuStreamCreate", 1), get("cuStreamCreate", 1)
        home, place = get("cuCtxGetCurrent").value, c.pointer(out)
        other = get("cuCtxCreate_v2", 0, 0).value
        call("cuStreamBeginCapture_v2", captured, 0)
        call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, pointers(place, out), None)
        print(out.value == home, get("cuCtxGetCurrent").value == other)
        call("cuStreamEndCapture", captured, c.byref(P()))
    """
    variables = pack(tmp_path, host("*", "allocate"))
    done = script(text, "cuLibraryLoadData", machine_code("plain"), sim=HOPPER, env=variables)
    assert done.out == "True True\n"
