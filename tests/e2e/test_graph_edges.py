"""A kernel whose griddepcontrol.wait was lowered away must never start early.

simgpu runs one kernel at a time, so these read the edges that the driver was given.
"""

import nvcc
import pytest
from client import kernels, script

# An edge's data are its outgoing port, its incoming port and its type.
PRELUDE = """
code, one = Code(*args), c.c_size_t(1)
PROGRAMMATIC, LAUNCH_ORDER = bytes([1, 0, 1, 0, 0, 0, 0, 0]), bytes([2, 0, 0, 0, 0, 0, 0, 0])
out, number = get("cuMemAlloc_v2", c.c_size_t(4)), c.c_int(7)
arguments, graph = pointers(out, number), get("cuGraphCreate", 0)
def kernel_node(name):
    return struct.pack("P7I4P", code.kernel(name).value, *[1] * 6, 0, c.addressof(arguments), 0, 0, 0)
def add(name, after=None, edge=None):
    parameters = (bytes(16) + kernel_node(name)).ljust(256, b"\\0")
    count = c.c_size_t(after is not None)
    return get("cuGraphAddNode_v2", graph, after and c.byref(after), edge, count, parameters)
def connect(how, first, second, edge):
    call(f"cuGraph{how}Dependencies_v2", graph, c.byref(first), c.byref(second), edge, one)
def edges():
    data, count = c.create_string_buffer(64), c.c_size_t(8)
    call("cuGraphGetEdges_v2", graph, (P * 8)(), (P * 8)(), data, c.byref(count))
    return [tuple(data.raw[8 * i : 8 * i + 3]) for i in range(count.value)]
"""
EARLY, FULL = (1, 0, 1), (0, 0, 0)
both_gpus = pytest.mark.parametrize(("gpu", "edge"), [("sm_90", EARLY), ("sm_80", FULL)])


def run(text, gpu, how="cuModuleLoadData", options=""):
    fatbin = kernels("fatbin", *nvcc.ptx_for(90))
    return script(PRELUDE + text, how, fatbin, sim=f"--gpu {gpu} --driver 12.9 {options}")


@both_gpus
@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData"])
def test_an_edge_that_comes_with_its_node_is_full(gpu, edge, how):
    text = "add('overlaps', add('architecture'), PROGRAMMATIC), run_graph(graph), print(edges(), read(out))"
    assert run(text, gpu, how).out == f"{[edge]} 7\n"


@both_gpus
def test_an_edge_that_is_added_later_is_full_and_can_be_removed_as_it_was_given(gpu, edge):
    text = """
nodes = add("architecture"), add("overlaps")
for data in PROGRAMMATIC, LAUNCH_ORDER:
    connect("Add", *nodes, data), print(edges())
    connect("Remove", *nodes, data), print(edges())
"""
    done = run(text, gpu)
    assert done.out == f"{[edge]}\n[]\n[(2, 0, 0)]\n[]\n"
    assert "invalid-argument" not in done.causes


@both_gpus
def test_a_capture_ends_with_full_edges(gpu, edge):
    text = """
stream = get("cuStreamCreate", 0)
call("cuStreamBeginCapture_v2", stream, 0)
call("cuStreamGetCaptureInfo_v2", stream, c.byref(c.c_int()), None, c.byref(graph), None, None)
last = add("architecture", add("architecture"), PROGRAMMATIC)
call("cuStreamUpdateCaptureDependencies", stream, c.byref(last), one, 0)
call("cuLaunchKernel", code.kernel("overlaps"), *[1] * 6, 0, stream, arguments, None)
call("cuStreamEndCapture", stream, c.byref(graph))
print(sorted(edges()))
"""
    assert run(text, gpu).out == f"{[FULL, edge]}\n"


@pytest.mark.parametrize(("gpu", "status"), [("sm_90", 0), ("sm_80", 801)])
def test_the_kernel_is_refused_on_a_node_that_already_starts_early(gpu, status):
    text = """
node = add("architecture", add("architecture"), PROGRAMMATIC)
executable = get("cuGraphInstantiateWithFlags", graph, c.c_uint64(0))
print(status(call, "cuGraphKernelNodeSetParams_v2", node, kernel_node("overlaps")))
print(status(call, "cuGraphExecKernelNodeSetParams_v2", executable, node, kernel_node("overlaps")))
"""
    done = run(text, gpu)
    assert done.out == f"{status}\n" * 2
    assert ("programmatic edge" in done.err) == (status != 0)


def test_a_programmatic_event_is_recorded_after_its_kernel(tmp_path):
    text = """
code.kernel("overlaps")
attribute = c.create_string_buffer(struct.pack("I4xPii48x", 7, get("cuEventCreate", 2).value, 0, 1))
config = struct.pack("7IPPI4x", *[1] * 6, 0, 0, c.addressof(attribute), 1)
call("cuLaunchKernelEx", config, code.kernel("architecture"), arguments, None)
"""
    run(text, "sm_80", options=f"--log {tmp_path}/log")
    lines = (tmp_path / "log").read_text().splitlines()
    last = [line for line in lines if line.startswith(("cuLaunch", "cuEventRecord"))]
    assert last == ["cuLaunchKernelEx 0 kernel=architecture", "cuEventRecord 0"]
