// The entry points that allocate, free and describe memory.

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/memory.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {

namespace {

using Kind = Allocation::Kind;

constexpr std::size_t kPitchAlignment = 512;

Allocation& allocate_now(const void* out, Kind kind, std::size_t size) {
  Context& context = current_context();
  require(out != nullptr && size > 0);
  refuse_unsafe_call();
  return allocate_for_program(context, kind, size);
}

void alloc_device(CUdeviceptr* out, std::size_t size) {
  *out = allocate_now(out, Kind::kDevice, size).begin;
}

void alloc_managed(CUdeviceptr* out, std::size_t size, unsigned flags) {
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
  *out = allocate_now(out, Kind::kManaged, size).begin;
}

void alloc_pitched(CUdeviceptr* out, std::size_t* pitch, std::size_t width, std::size_t height,
                   unsigned element) {
  require(element == 4 || element == 8 || element == 16);
  at(pitch) = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
  require(height == 0 || *pitch <= SIZE_MAX / height, CUDA_ERROR_OUT_OF_MEMORY);
  alloc_device(out, *pitch * height);
}

void alloc_host_with_flags(void** out, std::size_t size, unsigned flags) {
  Allocation& allocation = allocate_now(out, Kind::kPinned, std::max<std::size_t>(size, 1));
  allocation.flags = flags;
  *out = pointer_to(allocation.begin);
}

void alloc_host(void** out, std::size_t size) { alloc_host_with_flags(out, size, 0); }

void free_device(CUdeviceptr address) {
  require_initialized();
  if (address == 0) return;
  if (Context* context = find_current_context()) healthy(*context);
  refuse_unsafe_call();
  free_allocation(freeable(address));
}

void free_host(void* pointer) {
  require_initialized();
  if (pointer == nullptr) return;
  Allocation& allocation = starting_at(address_of(pointer));
  require(allocation.kind == Kind::kPinned);
  destroy(allocation);
}

void register_host(void* pointer, std::size_t size, unsigned flags) {
  Context& context = current_context();
  require(pointer != nullptr && size > 0);
  const Allocation* next = allocation_from(address_of(pointer));
  require(allocation_at(address_of(pointer)) == nullptr &&
              (next == nullptr || next->begin - address_of(pointer) >= size),
          CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  record_allocation(context, &context, Kind::kRegistered, pointer, size).flags = flags;
}

void unregister_host(void* pointer) {
  current_context();
  Allocation* allocation = allocation_at(address_of(pointer));
  require(allocation != nullptr && allocation->kind == Kind::kRegistered,
          CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  destroy(starting_at(address_of(pointer)));
}

Allocation& host_allocation(void* pointer) {
  current_context();
  Allocation& allocation = at(allocation_at(address_of(pointer)));
  require(allocation.on_host());
  return allocation;
}

void get_device_pointer(CUdeviceptr* out, void* pointer) {
  host_allocation(pointer);
  at(out) = address_of(pointer);
}

void get_host_flags(unsigned* out, void* pointer) { at(out) = host_allocation(pointer).flags; }

void get_info(std::size_t* available, std::size_t* total) {
  const Context& context = current_context();
  offer(total, context.gpu().memory_bytes());
  offer(available, context.gpu().memory_bytes() - bytes_used(context.device));
}

void get_address_range(CUdeviceptr* begin, std::size_t* size, CUdeviceptr address) {
  current_context();
  const Allocation* allocation = allocation_at(address);
  if (allocation == nullptr) fail(CUDA_ERROR_NOT_FOUND);
  offer(begin, allocation->begin);
  offer(size, allocation->size);
}

// Memory that the driver does not know reads as zeros.
void store_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation none;
  const Allocation* found = allocation_at(address);
  const Allocation& allocation = found != nullptr ? *found : none;
  const auto store = [&]<typename T>(T value) {
    at(static_cast<T*>(out)) = found != nullptr ? value : T{};
  };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store(allocation.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return store(unsigned{allocation.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE});
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return store(address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store(allocation.on_host() || allocation.kind == Kind::kManaged ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return store(allocation.handle);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store(allocation.kind == Kind::kManaged ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store(allocation.device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store(allocation.begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store(allocation.size);
    default:
      not_simulated(fmt::format("Pointer attribute {}", static_cast<int>(attribute)));
  }
}

void get_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  require_initialized();
  require(allocation_at(address) != nullptr);
  store_attribute(out, attribute, address);
}

void get_attributes(unsigned count, const CUpointer_attribute* attributes, void** out,
                    CUdeviceptr address) {
  require_initialized();
  require(attributes != nullptr && out != nullptr);
  for (unsigned i = 0; i < count; ++i) store_attribute(out[i], attributes[i], address);
}

// Managed memory has nowhere to move, so a hint about it needs only to be valid.
void take_hint(CUdeviceptr address, std::size_t size) {
  current_context();
  const Allocation& allocation = at(allocation_at(address));
  require(allocation.kind == Kind::kManaged &&
          size <= allocation.begin + allocation.size - address);
}

}  // namespace

SIMGPU_ENTRY(cuMemAlloc_v2, 3020, alloc_device);
SIMGPU_ENTRY(cuMemAllocManaged, 6000, alloc_managed);
SIMGPU_ENTRY(cuMemAllocPitch_v2, 3020, alloc_pitched);
SIMGPU_ENTRY(cuMemAllocHost_v2, 3020, alloc_host);
SIMGPU_ENTRY(cuMemHostAlloc, 2020, alloc_host_with_flags);
SIMGPU_ENTRY(cuMemFree_v2, 3020, free_device);
SIMGPU_ENTRY(cuMemFreeHost, 2000, free_host);
SIMGPU_ENTRY(cuMemHostRegister_v2, 6050, register_host);
SIMGPU_ENTRY(cuMemHostUnregister, 4000, unregister_host);
SIMGPU_ENTRY(cuMemHostGetDevicePointer_v2, 3020, get_device_pointer);
SIMGPU_ENTRY(cuMemHostGetFlags, 2030, get_host_flags);
SIMGPU_ENTRY(cuMemGetInfo_v2, 3020, get_info);
SIMGPU_ENTRY(cuMemGetAddressRange_v2, 3020, get_address_range);
SIMGPU_ENTRY(cuPointerGetAttribute, 4000, get_attribute);
SIMGPU_ENTRY(cuPointerGetAttributes, 7000, get_attributes);
SIMGPU_ENTRY(cuMemAdvise, 8000, take_hint);
SIMGPU_ENTRY(cuMemAdvise_v2, 12020, take_hint);
SIMGPU_ENTRIES(cuMemPrefetchAsync, _ptsz, 8000, take_hint);
SIMGPU_ENTRIES(cuMemPrefetchAsync_v2, _ptsz, 12020, take_hint);

}  // namespace simgpu
