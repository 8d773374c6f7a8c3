// Builds a graph by hand, embeds it, and updates the executable from a changed clone.

#include "check.cuh"

__global__ void add(int* value, int amount) { *value += amount; }

int main() {
  cudaGraph_t child, graph, clone;
  cudaGraphNode_t nodes[5], kernel_node, copied;
  cudaGraphExec_t executable;
  int* value;
  int amount = 1;
  int host = 0;
  check(cudaMalloc(&value, sizeof(int)));
  void* arguments[] = {&value, &amount};
  const cudaKernelNodeParams kernel{reinterpret_cast<void*>(add), 1, 1, 0, arguments};
  const cudaMemsetParams fill{value, 0, 100, sizeof(int), 1, 1};

  check(cudaGraphCreate(&child, 0));
  check(cudaGraphAddKernelNode(&kernel_node, child, nullptr, 0, &kernel));
  check(cudaGraphCreate(&graph, 0));
  check(cudaGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &fill));
  check(cudaGraphAddChildGraphNode(&nodes[1], graph, &nodes[0], 1, child));
  check(cudaGraphAddKernelNode(&nodes[2], graph, &nodes[1], 1, &kernel));
  check(cudaGraphAddMemcpyNode1D(&nodes[3], graph, &nodes[2], 1, &host, value, sizeof host,
                                 cudaMemcpyDeviceToHost));
  check(cudaGraphInstantiate(&executable, graph));
  const auto run = [&] {
    check(cudaGraphLaunch(executable, nullptr));
    check(cudaDeviceSynchronize());
    std::printf("%d\n", host);
  };
  run();

  cudaGraphExecUpdateResultInfo outcome;
  amount = 20;
  check(cudaGraphClone(&clone, graph));
  check(cudaGraphNodeFindInClone(&copied, nodes[2], clone));
  check(cudaGraphKernelNodeSetParams(copied, &kernel));
  check(cudaGraphExecUpdate(executable, clone, &outcome));
  run();

  check(cudaGraphAddEmptyNode(&nodes[4], clone, nullptr, 0));
  const cudaError_t status = cudaGraphExecUpdate(executable, clone, &outcome);
  std::printf("%s %d\n", cudaGetErrorName(status),
              outcome.result == cudaGraphExecUpdateErrorTopologyChanged);
}
