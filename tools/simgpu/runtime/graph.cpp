// Graphs, whose handles and most of whose structures are the driver's own.

#include "simgpu/runtime/registry.hpp"

namespace simgpu::runtime {
namespace {

using Graph = cudaGraph_t;
using Executable = cudaGraphExec_t;
using Node = cudaGraphNode_t;

template <typename Driver, typename Runtime>
Driver* same_layout(Runtime* pointer) {
  static_assert(sizeof(Driver) == sizeof(Runtime));
  return reinterpret_cast<Driver*>(pointer);
}

// So that a converted structure can be passed within one expression.
template <typename T>
struct Converted {
  operator const T*() const { return &value; }  // NOLINT(google-explicit-constructor)
  T value;
};

Converted<CUDA_KERNEL_NODE_PARAMS_v2> converted(const cudaKernelNodeParams* parameters) {
  const cudaKernelNodeParams& node = at(parameters);
  const KernelHandle handle = kernel_handle(node.func);
  return {{handle.function, node.gridDim.x, node.gridDim.y, node.gridDim.z, node.blockDim.x,
           node.blockDim.y, node.blockDim.z, node.sharedMemBytes, node.kernelParams, node.extra,
           handle.kernel}};
}

const CUDA_MEMSET_NODE_PARAMS* converted(const cudaMemsetParams* fill) {
  return same_layout<const CUDA_MEMSET_NODE_PARAMS>(fill);
}

const CUDA_HOST_NODE_PARAMS* converted(const cudaHostNodeParams* host) {
  return same_layout<const CUDA_HOST_NODE_PARAMS>(host);
}

Converted<CUDA_MEMCPY3D> row_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  return {{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
           .srcDevice = address_of(from),
           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
           .dstDevice = address_of(to),
           .WidthInBytes = size,
           .Height = 1,
           .Depth = 1}};
}

}  // namespace

#define GRAPH_FUNCTION(name, parameters, ...)  \
  extern "C" cudaError_t name parameters {     \
    return with_context([&] { __VA_ARGS__; }); \
  }                                            \
  static_assert(true)

// What every function that adds a node begins with.
#define NEW_NODE Node *out, Graph graph, const Node *after, size_t count

GRAPH_FUNCTION(cudaGraphCreate, (Graph * out, unsigned flags),
               DRIVER(cuGraphCreate, 10000)(out, flags));
GRAPH_FUNCTION(cudaGraphDestroy, (Graph graph), DRIVER(cuGraphDestroy, 10000)(graph));
GRAPH_FUNCTION(cudaGraphClone, (Graph * out, Graph graph), DRIVER(cuGraphClone, 10000)(out, graph));
GRAPH_FUNCTION(cudaGraphNodeFindInClone, (Node * out, Node original, Graph clone),
               DRIVER(cuGraphNodeFindInClone, 10000)(out, original, clone));
GRAPH_FUNCTION(cudaGraphDestroyNode, (Node node), DRIVER(cuGraphDestroyNode, 10000)(node));
GRAPH_FUNCTION(cudaGraphGetNodes, (Graph graph, Node* out, size_t* count),
               DRIVER(cuGraphGetNodes, 10000)(graph, out, count));
GRAPH_FUNCTION(cudaGraphGetRootNodes, (Graph graph, Node* out, size_t* count),
               DRIVER(cuGraphGetRootNodes, 10000)(graph, out, count));
GRAPH_FUNCTION(cudaGraphNodeGetType, (Node node, cudaGraphNodeType* out),
               DRIVER(cuGraphNodeGetType, 10000)(node, same_layout<CUgraphNodeType>(out)));
GRAPH_FUNCTION(cudaGraphChildGraphNodeGetGraph, (Node node, Graph* out),
               DRIVER(cuGraphChildGraphNodeGetGraph, 10000)(node, out));

GRAPH_FUNCTION(cudaGraphAddEmptyNode, (NEW_NODE),
               DRIVER(cuGraphAddEmptyNode, 10000)(out, graph, after, count));
GRAPH_FUNCTION(cudaGraphAddKernelNode, (NEW_NODE, const cudaKernelNodeParams* kernel),
               DRIVER(cuGraphAddKernelNode, 12000)(out, graph, after, count, converted(kernel)));
GRAPH_FUNCTION(cudaGraphAddMemcpyNode1D,
               (NEW_NODE, void* to, const void* from, size_t size, cudaMemcpyKind kind),
               DRIVER(cuGraphAddMemcpyNode, 10000)(out, graph, after, count,
                                                   row_copy(to, from, size, kind), activate()));
GRAPH_FUNCTION(cudaGraphAddMemsetNode, (NEW_NODE, const cudaMemsetParams* fill),
               DRIVER(cuGraphAddMemsetNode, 10000)(out, graph, after, count, converted(fill),
                                                   activate()));
GRAPH_FUNCTION(cudaGraphAddHostNode, (NEW_NODE, const cudaHostNodeParams* host),
               DRIVER(cuGraphAddHostNode, 10000)(out, graph, after, count, converted(host)));
GRAPH_FUNCTION(cudaGraphAddChildGraphNode, (NEW_NODE, Graph child),
               DRIVER(cuGraphAddChildGraphNode, 10000)(out, graph, after, count, child));
GRAPH_FUNCTION(cudaGraphAddEventRecordNode, (NEW_NODE, cudaEvent_t event),
               DRIVER(cuGraphAddEventRecordNode, 11010)(out, graph, after, count, event));
GRAPH_FUNCTION(cudaGraphAddEventWaitNode, (NEW_NODE, cudaEvent_t event),
               DRIVER(cuGraphAddEventWaitNode, 11010)(out, graph, after, count, event));
GRAPH_FUNCTION(cudaGraphAddMemAllocNode, (NEW_NODE, cudaMemAllocNodeParams* request),
               DRIVER(cuGraphAddMemAllocNode,
                      11040)(out, graph, after, count,
                             same_layout<CUDA_MEM_ALLOC_NODE_PARAMS>(request)));
GRAPH_FUNCTION(cudaGraphAddMemFreeNode, (NEW_NODE, void* memory),
               DRIVER(cuGraphAddMemFreeNode, 11040)(out, graph, after, count, address_of(memory)));
GRAPH_FUNCTION(cudaGraphKernelNodeSetParams, (Node node, const cudaKernelNodeParams* kernel),
               DRIVER(cuGraphKernelNodeSetParams, 12000)(node, converted(kernel)));

// CUDA 13 gave these a parameter for the edges' data.
#if CUDART_VERSION < 13000
GRAPH_FUNCTION(cudaGraphGetEdges, (Graph graph, Node* from, Node* to, size_t* count),
               DRIVER(cuGraphGetEdges, 10000)(graph, from, to, count));
GRAPH_FUNCTION(cudaGraphNodeGetDependencies, (Node node, Node* out, size_t* count),
               DRIVER(cuGraphNodeGetDependencies, 10000)(node, out, count));
GRAPH_FUNCTION(cudaGraphNodeGetDependentNodes, (Node node, Node* out, size_t* count),
               DRIVER(cuGraphNodeGetDependentNodes, 10000)(node, out, count));
GRAPH_FUNCTION(cudaGraphAddDependencies,
               (Graph graph, const Node* from, const Node* to, size_t count),
               DRIVER(cuGraphAddDependencies, 10000)(graph, from, to, count));
GRAPH_FUNCTION(cudaGraphRemoveDependencies,
               (Graph graph, const Node* from, const Node* to, size_t count),
               DRIVER(cuGraphRemoveDependencies, 10000)(graph, from, to, count));
SIMGPU_TWINS(cudaStreamUpdateCaptureDependencies, _ptsz,
             (cudaStream_t stream, Node* tips, size_t count, unsigned flags),
             DRIVER(cuStreamUpdateCaptureDependencies, 11030)(stream, tips, count, flags));
#else
GRAPH_FUNCTION(cudaGraphGetEdges,
               (Graph graph, Node* from, Node* to, cudaGraphEdgeData* data, size_t* count),
               DRIVER(cuGraphGetEdges, 12030)(graph, from, to, same_layout<CUgraphEdgeData>(data),
                                              count));
GRAPH_FUNCTION(cudaGraphNodeGetDependencies,
               (Node node, Node* out, cudaGraphEdgeData* data, size_t* count),
               DRIVER(cuGraphNodeGetDependencies,
                      12030)(node, out, same_layout<CUgraphEdgeData>(data), count));
GRAPH_FUNCTION(cudaGraphNodeGetDependentNodes,
               (Node node, Node* out, cudaGraphEdgeData* data, size_t* count),
               DRIVER(cuGraphNodeGetDependentNodes,
                      12030)(node, out, same_layout<CUgraphEdgeData>(data), count));
GRAPH_FUNCTION(cudaGraphAddDependencies,
               (Graph graph, const Node* from, const Node* to, const cudaGraphEdgeData* data,
                size_t count),
               DRIVER(cuGraphAddDependencies,
                      12030)(graph, from, to, same_layout<const CUgraphEdgeData>(data), count));
GRAPH_FUNCTION(cudaGraphRemoveDependencies,
               (Graph graph, const Node* from, const Node* to, const cudaGraphEdgeData* data,
                size_t count),
               DRIVER(cuGraphRemoveDependencies,
                      12030)(graph, from, to, same_layout<const CUgraphEdgeData>(data), count));
SIMGPU_TWINS(cudaStreamUpdateCaptureDependencies, _ptsz,
             (cudaStream_t stream, Node* tips, const cudaGraphEdgeData* data, size_t count,
              unsigned flags),
             DRIVER(cuStreamUpdateCaptureDependencies,
                    12030)(stream, tips, same_layout<const CUgraphEdgeData>(data), count, flags));
#endif

GRAPH_FUNCTION(cudaGraphInstantiate, (Executable * out, Graph graph, unsigned long long flags),
               DRIVER(cuGraphInstantiateWithFlags, 11040)(out, graph, flags));
GRAPH_FUNCTION(cudaGraphInstantiateWithFlags,
               (Executable * out, Graph graph, unsigned long long flags),
               DRIVER(cuGraphInstantiateWithFlags, 11040)(out, graph, flags));
GRAPH_FUNCTION(cudaGraphExecDestroy, (Executable executable),
               DRIVER(cuGraphExecDestroy, 10000)(executable));
GRAPH_FUNCTION(cudaGraphExecUpdate,
               (Executable executable, Graph graph, cudaGraphExecUpdateResultInfo* out),
               DRIVER(cuGraphExecUpdate, 12000)(executable, graph,
                                                same_layout<CUgraphExecUpdateResultInfo>(out)));
GRAPH_FUNCTION(cudaGraphExecKernelNodeSetParams,
               (Executable executable, Node node, const cudaKernelNodeParams* kernel),
               DRIVER(cuGraphExecKernelNodeSetParams, 12000)(executable, node, converted(kernel)));
GRAPH_FUNCTION(cudaGraphExecMemcpyNodeSetParams1D,
               (Executable executable, Node node, void* to, const void* from, size_t size,
                cudaMemcpyKind kind),
               DRIVER(cuGraphExecMemcpyNodeSetParams,
                      10020)(executable, node, row_copy(to, from, size, kind), activate()));
GRAPH_FUNCTION(cudaGraphExecMemsetNodeSetParams,
               (Executable executable, Node node, const cudaMemsetParams* fill),
               DRIVER(cuGraphExecMemsetNodeSetParams, 10020)(executable, node, converted(fill),
                                                             activate()));
GRAPH_FUNCTION(cudaGraphExecChildGraphNodeSetParams,
               (Executable executable, Node node, Graph child),
               DRIVER(cuGraphExecChildGraphNodeSetParams, 11010)(executable, node, child));
GRAPH_FUNCTION(cudaGraphNodeSetEnabled, (Executable executable, Node node, unsigned enabled),
               DRIVER(cuGraphNodeSetEnabled, 11060)(executable, node, enabled));
GRAPH_FUNCTION(cudaGraphNodeGetEnabled, (Executable executable, Node node, unsigned* out),
               DRIVER(cuGraphNodeGetEnabled, 11060)(executable, node, out));
SIMGPU_TWINS(cudaGraphUpload, _ptsz, (Executable executable, cudaStream_t stream),
             DRIVER(cuGraphUpload, 11010)(executable, stream));
SIMGPU_TWINS(cudaGraphLaunch, _ptsz, (Executable executable, cudaStream_t stream),
             DRIVER(cuGraphLaunch, 10000)(executable, stream));

}  // namespace simgpu::runtime
