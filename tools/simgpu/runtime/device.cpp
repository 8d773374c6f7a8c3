#include <map>
#include <mutex>

#include "simgpu/runtime/runtime.hpp"

#undef cudaGetDeviceProperties

namespace simgpu::runtime {
namespace {

CUcontext select_device(int device) {
  CUcontext context = primary_context(device);
  DRIVER(cuCtxSetCurrent, 4000)(context);
  this_thread().device = device;
  load_if_eager();
  return context;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent, 4000)(&context);
  return context;
}

int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  DRIVER(cuDeviceGetAttribute, 2000)(&value, static_cast<CUdevice_attribute>(attribute), device);
  return value;
}

using Properties = cudaDeviceProp;

constexpr std::pair<int Properties::*, cudaDeviceAttr> kNumbers[] = {
    {&Properties::major, cudaDevAttrComputeCapabilityMajor},
    {&Properties::minor, cudaDevAttrComputeCapabilityMinor},
    {&Properties::multiProcessorCount, cudaDevAttrMultiProcessorCount},
    {&Properties::warpSize, cudaDevAttrWarpSize},
    {&Properties::regsPerBlock, cudaDevAttrMaxRegistersPerBlock},
    {&Properties::regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor},
    {&Properties::maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
    {&Properties::maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor},
    {&Properties::maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor},
    {&Properties::integrated, cudaDevAttrIntegrated},
    {&Properties::canMapHostMemory, cudaDevAttrCanMapHostMemory},
    {&Properties::pciBusID, cudaDevAttrPciBusId},
    {&Properties::asyncEngineCount, cudaDevAttrAsyncEngineCount},
    {&Properties::unifiedAddressing, cudaDevAttrUnifiedAddressing},
    {&Properties::memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth},
    {&Properties::l2CacheSize, cudaDevAttrL2CacheSize},
    {&Properties::streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported},
    {&Properties::globalL1CacheSupported, cudaDevAttrGlobalL1CacheSupported},
    {&Properties::localL1CacheSupported, cudaDevAttrLocalL1CacheSupported},
    {&Properties::managedMemory, cudaDevAttrManagedMemory},
    {&Properties::concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess},
    {&Properties::cooperativeLaunch, cudaDevAttrCooperativeLaunch},
    {&Properties::hostRegisterSupported, cudaDevAttrHostRegisterSupported},
    {&Properties::memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported},
};

constexpr std::pair<size_t Properties::*, cudaDeviceAttr> kSizes[] = {
    {&Properties::sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock},
    {&Properties::sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin},
    {&Properties::sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor},
    {&Properties::reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock},
    {&Properties::memPitch, cudaDevAttrMaxPitch},
    {&Properties::totalConstMem, cudaDevAttrTotalConstantMemory},
    {&Properties::textureAlignment, cudaDevAttrTextureAlignment},
    {&Properties::texturePitchAlignment, cudaDevAttrTexturePitchAlignment},
};

Properties properties_of(int device) {
  Properties properties{};
  DRIVER(cuDeviceGetName, 2000)(properties.name, sizeof properties.name, device);
  DRIVER(cuDeviceGetUuid, 11040)(&properties.uuid, device);
  DRIVER(cuDeviceTotalMem, 3020)(&properties.totalGlobalMem, device);
  for (const auto& [field, attribute] : kNumbers)
    properties.*field = attribute_of(device, attribute);
  for (const auto& [field, attribute] : kSizes) properties.*field = attribute_of(device, attribute);
  for (int axis = 0; axis < 3; ++axis) {
    const auto along = [&](cudaDeviceAttr x) { return static_cast<cudaDeviceAttr>(x + axis); };
    properties.maxThreadsDim[axis] = attribute_of(device, along(cudaDevAttrMaxBlockDimX));
    properties.maxGridSize[axis] = attribute_of(device, along(cudaDevAttrMaxGridDimX));
  }
  return properties;
}

void reset_device() {
  const CUdevice device = current_device();
  CUcontext context = primary_context(device);
  DRIVER(cuDevicePrimaryCtxReset, 11000)(device);
  forget_context(context);
  // Revives it for the threads where it is current, with the same count of references.
  DRIVER(cuDevicePrimaryCtxRetain, 7000)(&context, device);
  DRIVER(cuDevicePrimaryCtxRelease, 11000)(device);
}

}  // namespace

CUcontext primary_context(int device) {
  static std::mutex lock;
  static auto& retained = *new std::map<int, CUcontext>;
  const std::lock_guard guard(lock);
  CUcontext& context = retained[device];
  if (context == nullptr) DRIVER(cuDevicePrimaryCtxRetain, 7000)(&context, device);
  return context;
}

CUcontext activate() {
  initialize();
  CUcontext context = current_context();
  return context != nullptr ? context : select_device(this_thread().device);
}

CUdevice current_device() {
  CUdevice device = this_thread().device;
  if (current_context() != nullptr) DRIVER(cuCtxGetDevice, 2000)(&device);
  return device;
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* out) {
  if (out != nullptr) *out = 0;
  return with_driver([&] { DRIVER(cuDeviceGetCount, 2000)(out); });
}

cudaError_t cudaGetDevice(int* out) {
  return with_driver([&] { at(out) = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return with_driver([&] { select_device(device); });
}

cudaError_t cudaDeviceGetAttribute(int* out, cudaDeviceAttr attribute, int device) {
  return with_driver([&] { at(out) = attribute_of(device, attribute); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int device) {
  return with_driver([&] { at(out) = properties_of(device); });
}

cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* out, int device) {
  return cudaGetDeviceProperties(out, device);
}

cudaError_t cudaDeviceGetPCIBusId(char* out, int size, int device) {
  return with_driver([&] { DRIVER(cuDeviceGetPCIBusId, 4010)(out, size, device); });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return with_driver([&] {
    DRIVER(cuDevicePrimaryCtxSetFlags, 11000)(current_device(), flags & ~cudaDeviceMapHost);
  });
}

cudaError_t cudaGetDeviceFlags(unsigned* out) {
  return with_context([&] {
    DRIVER(cuCtxGetFlags, 7000)(out);
    *out |= cudaDeviceMapHost;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return with_context([&] { DRIVER(cuCtxGetStreamPriorityRange, 5050)(least, greatest); });
}

cudaError_t cudaDeviceCanAccessPeer(int* out, int device, int peer) {
  return with_driver([&] { DRIVER(cuDeviceCanAccessPeer, 4000)(out, device, peer); });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return with_context([&] { DRIVER(cuCtxEnablePeerAccess, 4000)(primary_context(peer), flags); });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return with_context([&] { DRIVER(cuCtxDisablePeerAccess, 4000)(primary_context(peer)); });
}

cudaError_t cudaDeviceSynchronize() {
  return with_context([&] { DRIVER(cuCtxSynchronize, 2000)(); });
}

cudaError_t cudaDeviceReset() { return with_driver(reset_device); }

cudaError_t cudaDeviceGetLimit(size_t* out, cudaLimit limit) {
  return with_context([&] { DRIVER(cuCtxGetLimit, 3010)(out, static_cast<CUlimit>(limit)); });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return with_context([&] { DRIVER(cuCtxSetLimit, 3010)(static_cast<CUlimit>(limit), value); });
}

}  // extern "C"

}  // namespace simgpu::runtime
