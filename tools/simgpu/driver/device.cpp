#include <cstdio>
#include <cstring>

#include "simgpu/driver/context.hpp"
#include "simgpu/driver/entry.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

bool initialized = false;

void initialize(unsigned flags) {
  require(flags == 0);
  require(!settings().gpus.empty(), CUDA_ERROR_NO_DEVICE);
  initialized = true;
}

const Card& card_of(CUdevice device) {
  require(device < device_count() && device >= 0, CUDA_ERROR_INVALID_DEVICE);
  return settings().gpus[device];
}

// Features that are not listed are not simulated, and read as absent.
int attribute_of(CUdevice device, int attribute) {
  const Gpu& gpu = gpu_of(device);
  require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
  const std::pair<int, int> values[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu.sm / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu.sm % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, kWarpSize},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMaxThreadsPerBlock},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, gpu.threads_per_sm},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, gpu.blocks_per_sm},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, kMaxBlock[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, kMaxBlock[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, kMaxBlock[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, kMaxGrid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, kMaxGrid[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, kMaxGrid[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kDefaultSharedBytes},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.shared_kib_per_block * 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, gpu.shared_kib_per_sm * 1024},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, gpu.reserved_shared_bytes()},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, gpu.registers_per_block()},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, kRegistersPerSm},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, gpu.l2_kib * 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_PITCH, 0x7fffffff},
      {CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 512},
      {CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT, 32},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu.tegra},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, card_of(device).bus()},
      // Nominal, for programs that divide by them.
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256},
      {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, gpu.sm >= 60},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, settings().driver >= Version{11, 2}},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
       settings().driver >= Version{10, 2}},
      {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED, gpu.sm > 50},
      {CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, gpu.sm >= 60},
  };
  for (const auto& [key, value] : values) {
    if (key == attribute) return value;
  }
  return 0;
}

void get_attribute(int* out, int attribute, CUdevice device) {
  at(out) = attribute_of(device, attribute);
}

void get_count(int* out) { at(out) = device_count(); }

void get_device(CUdevice* out, int ordinal) {
  gpu_of(ordinal);
  at(out) = ordinal;
}

void get_name(char* out, int size, CUdevice device) {
  require(out != nullptr && size > 0);
  std::snprintf(out, size, "%s", card_of(device).name().c_str());
}

void get_uuid(CUuuid* out, CUdevice device) {
  std::memcpy(at(out).bytes, card_of(device).uuid().data(), sizeof out->bytes);
}

void get_pci_bus_id(char* out, int size, CUdevice device) {
  require(out != nullptr && size > 0);
  std::snprintf(out, size, "0000:%02X:00.0", card_of(device).bus());
}

void get_by_pci_bus_id(CUdevice* out, const char* address) {
  require(out != nullptr && address != nullptr);
  CUdevice device = 0;
  while (!card_of(device).is_at(address)) ++device;
  *out = device;
}

void get_total_memory(std::size_t* out, CUdevice device) {
  at(out) = gpu_of(device).memory_bytes();
}

void get_capability(int* major, int* minor, CUdevice device) {
  at(major) = gpu_of(device).sm / 10;
  at(minor) = gpu_of(device).sm % 10;
}

void can_access_peer(int* out, CUdevice device, CUdevice peer) {
  at(out) = &gpu_of(device) == &gpu_of(peer) && device != peer ? 1 : 0;
}

}  // namespace

void require_initialized() { require(initialized, CUDA_ERROR_NOT_INITIALIZED); }

int device_count() {
  require_initialized();
  return static_cast<int>(settings().gpus.size());
}

const Gpu& gpu_of(CUdevice device) { return *card_of(device).gpu; }

SIMGPU_ENTRY(cuInit, 2000, initialize);
SIMGPU_ENTRY(cuDeviceGet, 2000, get_device);
SIMGPU_ENTRY(cuDeviceGetCount, 2000, get_count);
SIMGPU_ENTRY(cuDeviceGetName, 2000, get_name);
SIMGPU_ENTRY(cuDeviceGetUuid, 9020, get_uuid);
SIMGPU_ENTRY(cuDeviceGetUuid_v2, 11040, get_uuid);
SIMGPU_ENTRY(cuDeviceGetPCIBusId, 4010, get_pci_bus_id);
SIMGPU_ENTRY(cuDeviceGetByPCIBusId, 4010, get_by_pci_bus_id);
SIMGPU_ENTRY(cuDeviceGetAttribute, 2000, get_attribute);
SIMGPU_ENTRY(cuDeviceTotalMem_v2, 3020, get_total_memory);
SIMGPU_ENTRY(cuDeviceComputeCapability, 2000, get_capability);
SIMGPU_ENTRY(cuDeviceCanAccessPeer, 4000, can_access_peer);

}  // namespace simgpu
