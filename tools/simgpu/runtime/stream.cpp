// Streams, events and capture, whose handles are the driver's own.

#include "simgpu/runtime/runtime.hpp"

#undef cudaStreamGetCaptureInfo

namespace simgpu::runtime {
namespace {

CUstreamCaptureStatus* as_driver_status(cudaStreamCaptureStatus* status) {
  return reinterpret_cast<CUstreamCaptureStatus*>(status);
}

cuuint64_t* as_driver_id(unsigned long long* id) { return reinterpret_cast<cuuint64_t*>(id); }

}  // namespace

#if CUDART_VERSION < 13000
SIMGPU_TWINS(cudaStreamGetCaptureInfo_v2, _ptsz,
             (cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
              cudaGraph_t* graph, const cudaGraphNode_t** nodes, size_t* count),
             DRIVER(cuStreamGetCaptureInfo, 11030)(stream, as_driver_status(status),
                                                   as_driver_id(id), graph, nodes, count));
#else
SIMGPU_TWINS(cudaStreamGetCaptureInfo, _ptsz,
             (cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
              cudaGraph_t* graph, const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
              size_t* count),
             DRIVER(cuStreamGetCaptureInfo,
                    12030)(stream, as_driver_status(status), as_driver_id(id), graph, nodes,
                           reinterpret_cast<const CUgraphEdgeData**>(edges), count));
#endif
SIMGPU_TWINS(cudaStreamGetFlags, _ptsz, (cudaStream_t stream, unsigned* out),
             DRIVER(cuStreamGetFlags, 5050)(stream, out));
SIMGPU_TWINS(cudaStreamGetPriority, _ptsz, (cudaStream_t stream, int* out),
             DRIVER(cuStreamGetPriority, 5050)(stream, out));
SIMGPU_TWINS(cudaStreamGetId, _ptsz, (cudaStream_t stream, unsigned long long* out),
             DRIVER(cuStreamGetId, 12000)(stream, out));
SIMGPU_TWINS(cudaEventRecordWithFlags, _ptsz,
             (cudaEvent_t event, cudaStream_t stream, unsigned flags),
             DRIVER(cuEventRecordWithFlags, 11010)(event, stream, flags));
SIMGPU_TWINS(cudaStreamSynchronize, _ptsz, (cudaStream_t stream),
             DRIVER(cuStreamSynchronize, 2000)(stream));
SIMGPU_TWINS(cudaStreamQuery, _ptsz, (cudaStream_t stream), DRIVER(cuStreamQuery, 2000)(stream));
SIMGPU_TWINS(cudaStreamWaitEvent, _ptsz, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
             DRIVER(cuStreamWaitEvent, 3020)(stream, event, flags));
SIMGPU_TWINS(cudaEventRecord, _ptsz, (cudaEvent_t event, cudaStream_t stream),
             DRIVER(cuEventRecord, 2000)(event, stream));
SIMGPU_TWINS(cudaLaunchHostFunc, _ptsz, (cudaStream_t stream, cudaHostFn_t function, void* data),
             DRIVER(cuLaunchHostFunc, 10000)(stream, function, data));
SIMGPU_TWINS(cudaStreamBeginCapture, _ptsz, (cudaStream_t stream, cudaStreamCaptureMode mode),
             DRIVER(cuStreamBeginCapture, 10010)(stream, static_cast<CUstreamCaptureMode>(mode)));
SIMGPU_TWINS(cudaStreamEndCapture, _ptsz, (cudaStream_t stream, cudaGraph_t* out),
             DRIVER(cuStreamEndCapture, 10000)(stream, out));
SIMGPU_TWINS(cudaStreamIsCapturing, _ptsz, (cudaStream_t stream, cudaStreamCaptureStatus* out),
             DRIVER(cuStreamIsCapturing, 10000)(stream, as_driver_status(out)));

extern "C" {

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* out, unsigned flags, int priority) {
  return with_context([&] { DRIVER(cuStreamCreateWithPriority, 5050)(out, flags, priority); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* out, unsigned flags) {
  return with_context([&] { DRIVER(cuStreamCreate, 2000)(out, flags); });
}

cudaError_t cudaStreamCreate(cudaStream_t* out) { return cudaStreamCreateWithFlags(out, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return with_context([&] { DRIVER(cuStreamDestroy, 4000)(stream); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return with_driver([&] {
    DRIVER(cuThreadExchangeStreamCaptureMode, 10010)(reinterpret_cast<CUstreamCaptureMode*>(mode));
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned flags) {
  return with_context([&] { DRIVER(cuEventCreate, 2000)(out, flags); });
}

cudaError_t cudaEventCreate(cudaEvent_t* out) { return cudaEventCreateWithFlags(out, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return with_context([&] { DRIVER(cuEventDestroy, 4000)(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return with_context([&] { DRIVER(cuEventSynchronize, 2000)(event); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return with_context([&] { DRIVER(cuEventQuery, 2000)(event); });
}

cudaError_t cudaEventElapsedTime(float* out, cudaEvent_t start, cudaEvent_t end) {
  return with_context([&] { DRIVER(cuEventElapsedTime, 2000)(out, start, end); });
}

cudaError_t cudaEventElapsedTime_v2(float* out, cudaEvent_t start, cudaEvent_t end) {
  return cudaEventElapsedTime(out, start, end);
}

}  // extern "C"

}  // namespace simgpu::runtime
