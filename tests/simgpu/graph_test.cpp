#include "simgpu/fixture.hpp"

namespace {

class Graphs : public Driver {
 protected:
  CUresult begin() { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL); }
  CUresult end() { return cuStreamEndCapture(stream, &graph); }
  CUresult instantiate() { return cuGraphInstantiateWithFlags(&executable, graph, 0); }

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
  CUdeviceptr scratch = 0;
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

TEST_F(Graphs, AHostFunctionMayNotCallTheDriver) {
  CUresult inner = CUDA_SUCCESS;
  const auto function = [](void* out) { *static_cast<CUresult*>(out) = cuCtxSynchronize(); };
  ASSERT_OK(cuLaunchHostFunc(stream, function, &inner));
  EXPECT_EQ(inner, CUDA_ERROR_NOT_PERMITTED);
}

}  // namespace
