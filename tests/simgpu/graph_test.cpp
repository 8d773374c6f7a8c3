#include "simgpu/fixture.hpp"

namespace {

class Graphs : public Driver {
 protected:
  CUresult begin() { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); }
  CUresult end() { return cuStreamEndCapture(stream, &graph); }
  CUresult instantiate() { return cuGraphInstantiateWithFlags(&executable, graph, 0); }

  // A graph of one launch for each amount, each after the one before.
  CUgraph chain(std::initializer_list<int> amounts) {
    EXPECT_EQ(begin(), CUDA_SUCCESS);
    for (const int next : amounts) {
      amount = next;
      EXPECT_EQ(launch(add), CUDA_SUCCESS);
    }
    EXPECT_EQ(end(), CUDA_SUCCESS);
    return graph;
  }

  static std::vector<CUgraphNode> nodes_of(CUgraph parent) {
    std::vector<CUgraphNode> nodes(8);
    std::size_t count = nodes.size();
    EXPECT_EQ(cuGraphGetNodes(parent, nodes.data(), &count), CUDA_SUCCESS);
    nodes.resize(count);
    return nodes;
  }

  // A graph that allocates `scratch` and fills it with nines.
  void capture_allocation(bool frees) {
    ASSERT_OK(begin());
    ASSERT_OK(cuMemAllocAsync(&scratch, sizeof(Values), stream));
    ASSERT_OK(cuMemsetD32Async(scratch, 9, 4, stream));
    if (frees) {
      ASSERT_OK(cuMemFreeAsync(scratch, stream));
    }
    ASSERT_OK(end());
  }

  CUgraphExecUpdateResult update() {
    const CUresult status = cuGraphExecUpdate(executable, graph, &outcome);
    const bool done = outcome.result == CU_GRAPH_EXEC_UPDATE_SUCCESS;
    EXPECT_EQ(status, done ? CUDA_SUCCESS : CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    return outcome.result;
  }

  // What one launch of the executable adds to each value.
  int added() {
    const int before = result()[0];
    EXPECT_EQ(cuGraphLaunch(executable, stream), CUDA_SUCCESS);
    return result()[0] - before;
  }

  CUgraphExecUpdateResultInfo outcome{};
  CUdeviceptr scratch = 0;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
};

TEST_F(Graphs, CapturedWorkRunsOnlyAtLaunchWithTheArgumentsOfItsCapture) {
  ASSERT_OK(begin());
  ASSERT_OK(launch(add));
  ASSERT_OK(end());
  amount = 0;
  EXPECT_EQ(result(), (Values{1, 2, 3, 4}));
  ASSERT_OK(instantiate());
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(result(), (Values{11, 12, 13, 14}));
}

TEST_F(Graphs, AnUpdateChangesTheExecutableAndNotItsGraph) {
  CUgraphNode node = nullptr;
  CUDA_KERNEL_NODE_PARAMS kernel{add, 1, 1, 1, 4, 1, 1, 0, arguments};
  ASSERT_OK(cuGraphCreate(&graph, 0));
  ASSERT_OK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  ASSERT_OK(instantiate());
  amount = 100;
  ASSERT_OK(cuGraphExecKernelNodeSetParams(executable, node, &kernel));
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(result(), (Values{101, 102, 103, 104}));
  ASSERT_OK(cuGraphKernelNodeGetParams(node, &kernel));
  EXPECT_EQ(*static_cast<int*>(kernel.kernelParams[1]), 10);
}

#if CUDA_VERSION >= 13000
TEST_F(Graphs, NodesOfTheGeneralFormRunInTheOrderOfTheirDependencies) {
  CUgraphNodeParams parameters[3] = {
      {CU_GRAPH_NODE_TYPE_KERNEL}, {CU_GRAPH_NODE_TYPE_MEMSET}, {CU_GRAPH_NODE_TYPE_MEMCPY}};
  Values host{};
  parameters[0].kernel = {add, 1, 1, 1, 4, 1, 1, 0, arguments};
  parameters[1].memset = {values, 0, 7, 4, 4, 1, context};
  parameters[2].memcpy.copyParams = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                     .srcDevice = values,
                                     .dstMemoryType = CU_MEMORYTYPE_HOST,
                                     .dstHost = host.data(),
                                     .WidthInBytes = sizeof host,
                                     .Height = 1,
                                     .Depth = 1};
  CUgraphNode nodes[3];
  ASSERT_OK(cuGraphCreate(&graph, 0));
  ASSERT_OK(cuGraphAddNode(&nodes[0], graph, nullptr, nullptr, 0, &parameters[0]));
  ASSERT_OK(cuGraphAddNode(&nodes[1], graph, nullptr, nullptr, 0, &parameters[1]));
  ASSERT_OK(cuGraphAddNode(&nodes[2], graph, nodes, nullptr, 1, &parameters[2]));
  ASSERT_OK(cuGraphAddDependencies(graph, &nodes[1], &nodes[0], nullptr, 1));
  ASSERT_OK(instantiate());
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(host, (Values{17, 17, 17, 17}));
}
#endif

TEST_F(Graphs, SynchronisingInvalidatesACapture) {
  ASSERT_OK(begin());
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(launch(add), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  ASSERT_OK(launch(add));
}

TEST_F(Graphs, AllocatingDuringACaptureNeedsTheRelaxedMode) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  ASSERT_OK(begin());
  ASSERT_OK(cuThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(cuMemAlloc(&values, 4), CUDA_SUCCESS);
  ASSERT_OK(cuThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(cuMemAlloc(&values, 4), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

TEST_F(Graphs, AskingAboutTheLegacyStreamIsRefusedButHarmless) {
  CUstreamCaptureStatus status{};
  ASSERT_OK(begin());
  EXPECT_EQ(cuStreamIsCapturing(nullptr, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  ASSERT_OK(end());
}

TEST_F(Graphs, AForkedStreamMustBeJoined) {
  CUstream other = nullptr;
  CUevent event = nullptr;
  ASSERT_OK(cuStreamCreate(&other, 0));
  ASSERT_OK(cuEventCreate(&event, 0));
  for (const bool join : {false, true}) {
    ASSERT_OK(begin());
    ASSERT_OK(cuEventRecord(event, stream));
    ASSERT_OK(cuStreamWaitEvent(other, event, 0));
    ASSERT_OK(cuMemsetD32Async(values, 0, 4, other));
    ASSERT_OK(cuEventRecord(event, other));
    if (join) {
      ASSERT_OK(cuStreamWaitEvent(stream, event, 0));
    }
    EXPECT_EQ(end(), join ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  }
}

TEST_F(Graphs, CapturedScratchMemoryLastsAsLongAsTheExecutable) {
  ASSERT_OK(begin());
  ASSERT_OK(cuMemAllocAsync(&scratch, 8, stream));
  ASSERT_OK(cuMemsetD32Async(scratch, 9, 2, stream));
  ASSERT_OK(cuMemcpyDtoDAsync(values, scratch, 8, stream));
  ASSERT_OK(cuMemFreeAsync(scratch, stream));
  ASSERT_OK(end());
  ASSERT_OK(instantiate());
  ASSERT_OK(cuGraphDestroy(graph));
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(result(), (Values{9, 9, 3, 4}));
  ASSERT_OK(cuGraphExecDestroy(executable));
  EXPECT_EQ(cuMemsetD32(scratch, 0, 1), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Graphs, AnExecutableTakesTheWorkOfAGraphOfTheSameShape) {
  CUgraphNode first = nodes_of(chain({1, 2}))[0];
  ASSERT_OK(instantiate());
  chain({10, 20});
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_SUCCESS);
  ASSERT_OK(cuGraphDestroy(graph));
  EXPECT_EQ(added(), 30);
  ASSERT_OK(cuGraphNodeSetEnabled(executable, first, 0));
  EXPECT_EQ(added(), 20);
}

TEST_F(Graphs, AnUpdateToAnotherShapeNamesTheNodeAndChangesNothing) {
  chain({1, 2});
  ASSERT_OK(instantiate());
  chain({10, 20, 30});
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  EXPECT_EQ(outcome.errorNode, nullptr);

  CUgraphNode middle = nodes_of(graph)[1];
  ASSERT_OK(cuGraphDestroyNode(middle));
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  EXPECT_EQ(outcome.errorNode, nodes_of(graph)[1]);

  ASSERT_OK(begin());
  ASSERT_OK(cuMemsetD32Async(values, 0, 4, stream));
  ASSERT_OK(launch(add));
  ASSERT_OK(end());
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED);
  EXPECT_EQ(outcome.errorNode, nodes_of(graph)[0]);
  EXPECT_EQ(added(), 3);
}

TEST_F(Graphs, AnUpdatePairsDependenciesInTheOrderOfTheirEdges) {
  CUgraphNode last = nullptr;
  const auto triangle = [&](bool reversed) {
    std::vector<CUgraphNode> nodes = nodes_of(chain({1, 2}));
    if (reversed) std::swap(nodes[0], nodes[1]);
    ASSERT_OK(cuGraphAddEmptyNode(&last, graph, nodes.data(), 2));
  };
  triangle(false);
  ASSERT_OK(instantiate());
  triangle(false);
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_SUCCESS);
  triangle(true);
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
}

TEST_F(Graphs, AnUpdateCannotMakeAKernelCooperative) {
  chain({1});
  ASSERT_OK(instantiate());
  ASSERT_OK(begin());
  ASSERT_OK(cuLaunchCooperativeKernel(add, 1, 1, 1, 4, 1, 1, 0, stream, arguments));
  ASSERT_OK(end());
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED);
}

TEST_F(Graphs, AnUpdateCannotMoveACopyToTheHostOrReshapeAPlane) {
  Values host{};
  const auto capture = [&](CUdeviceptr to, std::size_t width) {
    ASSERT_OK(begin());
    ASSERT_OK(cuMemcpyAsync(to, values, 4, stream));
    ASSERT_OK(cuMemsetD2D8Async(values, 8, 0, width, 2, stream));
    ASSERT_OK(end());
  };
  capture(values + 4, 4);
  ASSERT_OK(instantiate());
  capture(values + 8, 4);
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_SUCCESS);
  capture(reinterpret_cast<CUdeviceptr>(host.data()), 4);
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED);
  EXPECT_EQ(outcome.errorNode, nodes_of(graph)[0]);
  capture(values + 8, 2);
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED);
  EXPECT_EQ(outcome.errorNode, nodes_of(graph)[1]);
}

TEST_F(Graphs, ACloneIsIndependentOfItsOriginal) {
  CUgraph original = chain({1, 2, 4});
  CUgraphNode copy = nullptr;
  ASSERT_OK(cuGraphClone(&graph, original));
  ASSERT_OK(cuGraphNodeFindInClone(&copy, nodes_of(original)[1], graph));
  ASSERT_OK(cuGraphDestroyNode(copy));
  EXPECT_EQ(nodes_of(original).size(), 3);
  ASSERT_OK(cuGraphDestroy(original));
  std::size_t roots = 0;
  ASSERT_OK(cuGraphGetRootNodes(graph, nullptr, &roots));
  EXPECT_EQ(roots, 2);
  ASSERT_OK(instantiate());
  EXPECT_EQ(added(), 5);
}

TEST_F(Graphs, AChildGraphIsACopyThatRunsInItsNodesPlaceAndCanBeUpdated) {
  CUgraph child = chain({1, 2});
  CUgraph other = chain({10, 20});
  CUgraph shorter = chain({10});
  CUgraphNode node = nullptr;
  chain({100});
  ASSERT_OK(cuGraphAddChildGraphNode(&node, graph, nodes_of(graph).data(), 1, child));
  ASSERT_OK(cuGraphDestroy(child));
  CUgraph embedded = nullptr;
  ASSERT_OK(cuGraphChildGraphNodeGetGraph(node, &embedded));
  EXPECT_EQ(cuGraphDestroy(embedded), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(instantiate());
  EXPECT_EQ(added(), 103);
  ASSERT_OK(cuGraphExecChildGraphNodeSetParams(executable, node, other));
  EXPECT_EQ(added(), 130);
  EXPECT_EQ(cuGraphExecChildGraphNodeSetParams(executable, node, shorter),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(update(), CU_GRAPH_EXEC_UPDATE_SUCCESS);
  EXPECT_EQ(added(), 103);
}

TEST_F(Graphs, AnExternalEventIsRecordedWhenItsNodeRuns) {
  CUevent event = nullptr;
  CUevent found = nullptr;
  float elapsed = -1;
  ASSERT_OK(cuEventCreate(&event, 0));
  EXPECT_EQ(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL),
            CUDA_ERROR_ILLEGAL_STATE);
  ASSERT_OK(begin());
  ASSERT_OK(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL));
  ASSERT_OK(cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_EXTERNAL));
  ASSERT_OK(end());
  ASSERT_OK(cuGraphEventWaitNodeGetEvent(nodes_of(graph)[1], &found));
  EXPECT_EQ(found, event);
  ASSERT_OK(instantiate());
  EXPECT_EQ(cuEventElapsedTime(&elapsed, event, event), CUDA_ERROR_INVALID_HANDLE);
  ASSERT_OK(cuGraphLaunch(executable, stream));
  ASSERT_OK(cuEventElapsedTime(&elapsed, event, event));
}

TEST_F(Graphs, AGraphWithMemoryNodesCannotBeClonedEmbeddedOrCutDown) {
  CUgraph parent = chain({1});
  capture_allocation(true);
  const std::vector<CUgraphNode> nodes = nodes_of(graph);
  CUgraph clone = nullptr;
  CUgraphNode node = nullptr;
  EXPECT_EQ(cuGraphClone(&clone, graph), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuGraphAddChildGraphNode(&node, parent, nullptr, 0, graph), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuGraphDestroyNode(nodes[1]), CUDA_ERROR_NOT_SUPPORTED);
#if CUDA_VERSION >= 13000
  EXPECT_EQ(cuGraphRemoveDependencies(graph, nodes.data(), &nodes[1], nullptr, 1),
            CUDA_ERROR_NOT_SUPPORTED);
#endif
}

TEST_F(Graphs, AGraphWithMemoryNodesHasOneExecutableAtATime) {
  capture_allocation(true);
  ASSERT_OK(instantiate());
  EXPECT_EQ(instantiate(), CUDA_ERROR_NOT_SUPPORTED);
  ASSERT_OK(cuGraphExecDestroy(executable));
  ASSERT_OK(instantiate());
  ASSERT_OK(cuGraphLaunch(executable, stream));
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(cuMemFree(scratch), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Graphs, UnfreedMemoryStopsARelaunchUnlessItIsFreedAutomatically) {
  capture_allocation(false);
  ASSERT_OK(instantiate());
  EXPECT_EQ(cuMemcpyDtoD(values, scratch, 4), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(cuGraphLaunch(executable, stream), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuMemFreeAsync(scratch, stream));
  ASSERT_OK(cuGraphLaunch(executable, stream));
  ASSERT_OK(cuGraphExecDestroy(executable));
  ASSERT_OK(cuGraphInstantiateWithFlags(&executable, graph,
                                        CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
  ASSERT_OK(cuGraphLaunch(executable, stream));
  ASSERT_OK(cuGraphExecDestroy(executable));
  ASSERT_OK(cuGraphDestroy(graph));
  ASSERT_OK(cuMemcpyDtoD(values, scratch, 4));
  EXPECT_EQ(result(), (Values{9, 2, 3, 4}));
  ASSERT_OK(cuMemFree(scratch));
}

TEST_F(Graphs, MemoryIsFreedByItsOwnGraphOrByOthersButNotByBoth) {
  CUgraph other = nullptr;
  CUgraphNode node = nullptr;
  ASSERT_OK(cuGraphCreate(&other, 0));
  EXPECT_EQ(cuGraphAddMemFreeNode(&node, other, nullptr, 0, values), CUDA_ERROR_INVALID_VALUE);
  capture_allocation(true);
  EXPECT_EQ(cuGraphAddMemFreeNode(&node, other, nullptr, 0, scratch), CUDA_ERROR_INVALID_VALUE);
  capture_allocation(false);
  ASSERT_OK(cuGraphAddMemFreeNode(&node, other, nullptr, 0, scratch));
  EXPECT_EQ(cuGraphAddMemFreeNode(&node, other, nullptr, 0, scratch), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuGraphAddMemFreeNode(&node, graph, nullptr, 0, scratch), CUDA_ERROR_INVALID_VALUE);
  CUgraphExec freeing = nullptr;
  ASSERT_OK(instantiate());
  ASSERT_OK(cuGraphInstantiateWithFlags(&freeing, other, 0));
  for (CUgraphExec next : {executable, freeing, executable}) ASSERT_OK(cuGraphLaunch(next, stream));
}

TEST_F(Graphs, AKernelFaultsOnMemoryThatItsGraphHasFreed) {
  capture_allocation(true);
  ASSERT_OK(instantiate());
  ASSERT_OK(cuGraphLaunch(executable, stream));
  values = scratch;
  ASSERT_OK(launch(add));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

#if CUDA_VERSION >= 13000
TEST_F(Graphs, AGraphWithMemoryNodesCanBeMovedIntoAParent) {
  capture_allocation(false);
  CUgraph child = graph;
  CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_GRAPH};
  parameters.graph = {child, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE};
  CUgraphNode node = nullptr;
  ASSERT_OK(cuGraphAddNode(&node, chain({1}), nullptr, nullptr, 0, &parameters));
  EXPECT_EQ(cuGraphInstantiateWithFlags(&executable, child, 0), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(instantiate());
  EXPECT_EQ(instantiate(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(added(), 1);
  ASSERT_OK(cuMemFree(scratch));
}

TEST_F(Graphs, EdgesAreListedWithTheirDataAndNeverWithout) {
  const std::vector<CUgraphNode> nodes = nodes_of(chain({1, 2, 3}));
  const CUgraphEdgeData early{.from_port = 1, .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  EXPECT_EQ(cuGraphAddDependencies(graph, nodes.data(), &nodes[1], nullptr, 1),
            CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuGraphAddDependencies(graph, nodes.data(), &nodes[2], &early, 1));
  std::array<CUgraphNode, 4> from{};
  std::array<CUgraphNode, 4> to{};
  std::array<CUgraphEdgeData, 4> data{};
  std::size_t count = 4;
  EXPECT_EQ(cuGraphGetEdges(graph, from.data(), to.data(), nullptr, &count),
            CUDA_ERROR_LOSSY_QUERY);
  ASSERT_OK(cuGraphGetEdges(graph, from.data(), to.data(), data.data(), &count));
  EXPECT_EQ(count, 3);
  EXPECT_EQ(from, (std::array<CUgraphNode, 4>{nodes[0], nodes[1], nodes[0]}));
  EXPECT_EQ(to, (std::array<CUgraphNode, 4>{nodes[1], nodes[2], nodes[2]}));
  EXPECT_EQ(data[2].from_port, 1);
  ASSERT_OK(cuGraphNodeGetDependentNodes(nodes[0], nullptr, nullptr, &count));
  EXPECT_EQ(count, 2);
}

TEST_F(Graphs, ACaptureCanBeToldWhatItsNextWorkDependsOn) {
  ASSERT_OK(begin());
  ASSERT_OK(launch(add));
  ASSERT_OK(cuStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0,
                                              CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  ASSERT_OK(launch(add));
  ASSERT_OK(end());
  std::size_t roots = 0;
  ASSERT_OK(cuGraphGetRootNodes(graph, nullptr, &roots));
  EXPECT_EQ(roots, 2);
}
#endif

TEST_F(Graphs, AHostFunctionMayNotCallTheDriver) {
  CUresult inner = CUDA_SUCCESS;
  const auto function = [](void* out) { *static_cast<CUresult*>(out) = cuCtxSynchronize(); };
  ASSERT_OK(cuLaunchHostFunc(stream, function, &inner));
  EXPECT_EQ(inner, CUDA_ERROR_NOT_PERMITTED);
}

}  // namespace
