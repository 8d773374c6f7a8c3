#include <optional>

#include "simgpu/runtime/registry.hpp"

namespace simgpu::runtime {
namespace {

// Empty for a synchronous call.
using MaybeStream = std::optional<cudaStream_t>;

CUdeviceptr* as_address(void** out) { return reinterpret_cast<CUdeviceptr*>(&at(out)); }

CUmemorytype side(cudaMemcpyKind kind, cudaMemcpyKind device_with_host) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  const bool on_device = kind == device_with_host || kind == cudaMemcpyDeviceToDevice;
  return on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_UNIFIED;
}

void copy_2d(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
             size_t height, cudaMemcpyKind kind, MaybeStream stream) {
  const CUDA_MEMCPY2D plane{.srcMemoryType = side(kind, cudaMemcpyDeviceToHost),
                            .srcDevice = address_of(from),
                            .srcPitch = from_pitch,
                            .dstMemoryType = side(kind, cudaMemcpyHostToDevice),
                            .dstDevice = address_of(to),
                            .dstPitch = to_pitch,
                            .WidthInBytes = width,
                            .Height = height};
  if (stream) return DRIVER(cuMemcpy2DAsync, 3020)(&plane, *stream);
  DRIVER(cuMemcpy2DUnaligned, 3020)(&plane);
}

void copy_now(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return DRIVER(cuMemcpyHtoD, 3020)(address_of(to), from, size);
    case cudaMemcpyDeviceToHost:
      return DRIVER(cuMemcpyDtoH, 3020)(to, address_of(from), size);
    default:
      return copy_2d(to, size, from, size, size, 1, kind, std::nullopt);
  }
}

void copy_async(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return DRIVER(cuMemcpyHtoDAsync, 3020)(address_of(to), from, size, stream);
    case cudaMemcpyDeviceToHost:
      return DRIVER(cuMemcpyDtoHAsync, 3020)(to, address_of(from), size, stream);
    default:
      return copy_2d(to, size, from, size, size, 1, kind, stream);
  }
}

void* within(const void* variable, size_t offset, size_t size) {
  const Symbol symbol = symbol_of(variable);
  require(offset <= symbol.size && size <= symbol.size - offset);
  return reinterpret_cast<void*>(symbol.address + offset);
}

cudaPointerAttributes pointer_attributes(const void* pointer) {
  cudaPointerAttributes result{};
  unsigned type = 0;
  int managed = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* values[] = {&type, &managed, &result.device, &result.devicePointer, &result.hostPointer};
  DRIVER(cuPointerGetAttributes, 7000)(std::size(names), names, values, address_of(pointer));
  result.type = managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  return result;
}

}  // namespace

SIMGPU_TWINS(cudaMemcpy, _ptds, (void* to, const void* from, size_t size, cudaMemcpyKind kind),
             copy_now(to, from, size, kind));
SIMGPU_TWINS(cudaMemcpyAsync, _ptsz,
             (void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream),
             copy_async(to, from, size, kind, stream));
SIMGPU_TWINS(cudaMemcpy2D, _ptds,
             (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
              size_t height, cudaMemcpyKind kind),
             copy_2d(to, to_pitch, from, from_pitch, width, height, kind, std::nullopt));
SIMGPU_TWINS(cudaMemcpy2DAsync, _ptsz,
             (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
              size_t height, cudaMemcpyKind kind, cudaStream_t stream),
             copy_2d(to, to_pitch, from, from_pitch, width, height, kind, stream));
SIMGPU_TWINS(cudaMemcpyToSymbol, _ptds,
             (const void* symbol, const void* from, size_t size, size_t offset,
              cudaMemcpyKind kind),
             copy_now(within(symbol, offset, size), from, size, kind));
SIMGPU_TWINS(cudaMemcpyFromSymbol, _ptds,
             (void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind),
             copy_now(to, within(symbol, offset, size), size, kind));
SIMGPU_TWINS(cudaMemcpyToSymbolAsync, _ptsz,
             (const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind,
              cudaStream_t stream),
             copy_async(within(symbol, offset, size), from, size, kind, stream));
SIMGPU_TWINS(cudaMemcpyFromSymbolAsync, _ptsz,
             (void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind,
              cudaStream_t stream),
             copy_async(to, within(symbol, offset, size), size, kind, stream));
SIMGPU_TWINS(cudaMemcpyPeerAsync, _ptsz,
             (void* to, int to_device, const void* from, int from_device, size_t size,
              cudaStream_t stream),
             DRIVER(cuMemcpyPeerAsync, 4000)(address_of(to), primary_context(to_device),
                                             address_of(from), primary_context(from_device), size,
                                             stream));
SIMGPU_TWINS(cudaMemset, _ptds, (void* to, int value, size_t size),
             DRIVER(cuMemsetD8, 3020)(address_of(to), value, size));
SIMGPU_TWINS(cudaMemsetAsync, _ptsz, (void* to, int value, size_t size, cudaStream_t stream),
             DRIVER(cuMemsetD8Async, 3020)(address_of(to), value, size, stream));
SIMGPU_TWINS(cudaMemset2D, _ptds, (void* to, size_t pitch, int value, size_t width, size_t height),
             DRIVER(cuMemsetD2D8, 3020)(address_of(to), pitch, value, width, height));
SIMGPU_TWINS(cudaMallocAsync, _ptsz, (void** out, size_t size, cudaStream_t stream),
             DRIVER(cuMemAllocAsync, 11020)(as_address(out), size, stream));
SIMGPU_TWINS(cudaFreeAsync, _ptsz, (void* pointer, cudaStream_t stream),
             DRIVER(cuMemFreeAsync, 11020)(address_of(pointer), stream));

extern "C" {

cudaError_t cudaMalloc(void** out, size_t size) {
  return with_context([&] {
    at(out) = nullptr;
    if (size != 0) DRIVER(cuMemAlloc, 3020)(as_address(out), size);
  });
}

cudaError_t cudaMallocManaged(void** out, size_t size, unsigned flags) {
  return with_context([&] { DRIVER(cuMemAllocManaged, 6000)(as_address(out), size, flags); });
}

cudaError_t cudaMallocPitch(void** out, size_t* pitch, size_t width, size_t height) {
  return with_context(
      [&] { DRIVER(cuMemAllocPitch, 3020)(as_address(out), pitch, width, height, 4); });
}

cudaError_t cudaFree(void* pointer) {
  return with_context([&] { DRIVER(cuMemFree, 3020)(address_of(pointer)); });
}

cudaError_t cudaHostAlloc(void** out, size_t size, unsigned flags) {
  return with_context([&] { DRIVER(cuMemHostAlloc, 2020)(out, size, flags); });
}

cudaError_t cudaMallocHost(void** out, size_t size) { return cudaHostAlloc(out, size, 0); }

cudaError_t cudaFreeHost(void* pointer) {
  return with_context([&] { DRIVER(cuMemFreeHost, 2000)(pointer); });
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return with_context([&] { DRIVER(cuMemHostRegister, 6050)(pointer, size, flags); });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return with_context([&] { DRIVER(cuMemHostUnregister, 4000)(pointer); });
}

cudaError_t cudaHostGetDevicePointer(void** out, void* pointer, unsigned flags) {
  return with_context(
      [&] { DRIVER(cuMemHostGetDevicePointer, 3020)(as_address(out), pointer, flags); });
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return with_context([&] { DRIVER(cuMemGetInfo, 3020)(available, total); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* pointer) {
  return with_context([&] { at(out) = pointer_attributes(pointer); });
}

cudaError_t cudaGetSymbolAddress(void** out, const void* symbol) {
  return with_context([&] { at(out) = within(symbol, 0, 0); });
}

cudaError_t cudaGetSymbolSize(size_t* out, const void* symbol) {
  return with_context([&] { at(out) = symbol_of(symbol).size; });
}

}  // extern "C"

}  // namespace simgpu::runtime
