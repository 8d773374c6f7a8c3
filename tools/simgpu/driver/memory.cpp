#include "simgpu/driver/memory.hpp"

#include <cstdlib>
#include <cstring>

#include "simgpu/driver/entry.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

using Kind = Allocation::Kind;

constexpr int kFreshByte = 0xcd;
// So that a large pool costs nothing.
constexpr std::size_t kMostBytesFilled = 16 << 20;
// Keeps an overrun from landing in the next allocation.
constexpr std::size_t kGap = 256;

auto& allocations() {
  static auto& all = *new std::map<CUdeviceptr, Allocation*>;
  return all;
}

std::atomic<std::size_t>& bytes_used_on_card(int index) {
  static auto& used = *new std::vector<std::atomic<std::size_t>>(settings().installed.size());
  return used[index];
}

}  // namespace

Allocation::~Allocation() {
  if (begin == 0) return;
  allocations().erase(begin);
  if (kind == Kind::kMapped) return;
  if (!on_host()) bytes_used(device) -= size;
  if (kind != Kind::kRegistered) std::free(pointer_to(begin));
}

Allocation& record_allocation(const Context& context, Object* owner, Kind kind, void* begin,
                              std::size_t size) {
  auto& allocation = create<Allocation>(owner);
  allocation.kind = kind;
  allocation.begin = address_of(begin);
  allocation.size = size;
  allocation.context = context.handle;
  allocation.device = context.device;
  list_allocation(allocation);
  if (!allocation.on_host()) bytes_used(context.device) += size;
  return allocation;
}

Allocation& allocate(const Context& context, Object* owner, Kind kind, std::size_t size,
                     std::size_t alignment) {
  void* bytes = nullptr;
  require(size <= context.gpu().memory_bytes() - bytes_used(context.device) &&
              posix_memalign(&bytes, std::max(alignment, kGap), size + kGap) == 0,
          CUDA_ERROR_OUT_OF_MEMORY);
  if (kind == Kind::kVariable) {
    std::memset(bytes, 0, size);
  } else {
    scribble(address_of(bytes), size);
  }
  return record_allocation(context, owner, kind, bytes, size);
}

Allocation& allocate_for_program(Context& context, Kind kind, std::size_t size) {
  Allocation& allocation = allocate(context, &context, kind, size);
  note(fmt::format("bytes={} held={}", size, bytes_used(context.device).load()));
  return allocation;
}

Allocation& starting_at(CUdeviceptr address) {
  Allocation& allocation = at(allocation_at(address));
  require(allocation.begin == address);
  return allocation;
}

Allocation& freeable(CUdeviceptr address) {
  Allocation& allocation = starting_at(address);
  require(allocation.kind == Kind::kDevice || allocation.kind == Kind::kManaged);
  return allocation;
}

void free_allocation(Allocation& allocation) {
  require(allocation.exists);
  allocation.exists = false;
  if (allocation.nodes.expired()) destroy(allocation);
}

void scribble(CUdeviceptr begin, std::size_t size) {
  std::memset(pointer_to(begin), kFreshByte, std::min(size, kMostBytesFilled));
}

std::atomic<std::size_t>& bytes_used(CUdevice device) {
  return bytes_used_on_card(settings().gpus[device].index);
}

// For simgpu's NVML, which must not disturb the driver or its log.
extern "C" [[gnu::visibility("default")]] std::size_t simgpu_bytes_used(int card) {
  return bytes_used_on_card(card);
}

void list_allocation(Allocation& allocation) { allocations()[allocation.begin] = &allocation; }

Allocation* allocation_from(CUdeviceptr address) {
  const auto found = allocations().lower_bound(address);
  return found == allocations().end() ? nullptr : found->second;
}

Allocation* allocation_at(CUdeviceptr address) {
  const auto next = allocations().upper_bound(address);
  if (next == allocations().begin()) return nullptr;
  Allocation* allocation = std::prev(next)->second;
  const bool inside =
      address == allocation->begin || address - allocation->begin < allocation->size;
  return inside ? allocation : nullptr;
}

std::optional<interp::Range> KernelMemory::find(std::uint64_t address) const {
  const Allocation* allocation = allocation_at(address);
  if (allocation == nullptr || !allocation->exists) return std::nullopt;
  const bool reachable = allocation->kind != Kind::kDevice ||
                         allocation->device == context_.device ||
                         context_.peers.contains(allocation->context);
  const interp::Range range = reach_of(*allocation, context_.device);
  if (!reachable || (allocation->kind == Kind::kMapped && range.size == 0)) return std::nullopt;
  return range;
}

std::uint64_t KernelMemory::allocate(std::size_t size, std::size_t alignment) {
  return simgpu::allocate(context_, nullptr, Kind::kVariable, size, alignment).begin;
}

void KernelMemory::release(std::uint64_t address) {
  Allocation* allocation = allocation_at(address);
  if (allocation != nullptr && allocation->kind == Kind::kVariable) destroy(*allocation);
}

}  // namespace simgpu
