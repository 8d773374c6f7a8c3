#pragma once

#include <atomic>

#include "simgpu/driver/context.hpp"
#include "simgpu/interp/program.hpp"

// All memory is the host's. What makes some of it a device's is this table of allocations.
namespace simgpu {

struct GraphMemory;

struct Allocation : Object {
  enum class Kind { kDevice, kManaged, kVariable, kPinned, kRegistered, kMapped };

  ~Allocation() override;
  bool on_host() const { return kind == Kind::kPinned || kind == Kind::kRegistered; }

  Kind kind = Kind::kDevice;
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  void* context = nullptr;
  CUdevice device = 0;
  unsigned flags = 0;
  std::set<CUdevice> access;  // the devices that may use a mapping
  // A graph's memory keeps its address while a node names it, but exists only from the run of its
  // allocation node until it is freed.
  bool from_graph = false;
  std::weak_ptr<GraphMemory> nodes;
  bool exists = true;
};

// Lasts until it is freed or `owner` is destroyed.
Allocation& allocate(const Context& context, Object* owner, Allocation::Kind kind, std::size_t size,
                     std::size_t alignment = 512);
// The same for an allocation that the program asks for, whose size goes in the log.
Allocation& allocate_for_program(Context& context, Allocation::Kind kind, std::size_t size);
// The same for bytes that are there already.
Allocation& record_allocation(const Context& context, Object* owner, Allocation::Kind kind,
                              void* begin, std::size_t size);
// Fails unless one begins at this address.
Allocation& starting_at(CUdeviceptr address);
// Fails unless cuMemFree may be given this address.
Allocation& freeable(CUdeviceptr address);
void free_allocation(Allocation& allocation);
// Fresh memory is not zero, so that reading it shows.
void scribble(CUdeviceptr begin, std::size_t size);

// Enters an allocation in the table. Its bytes are the caller's to provide.
void list_allocation(Allocation& allocation);
Allocation* allocation_at(CUdeviceptr address);
// The first that begins at `address` or above it.
Allocation* allocation_from(CUdeviceptr address);
// The bytes of a device that are in use.
std::atomic<std::size_t>& bytes_used(CUdevice device);

// Whether cuMemAddressReserve has handed out this address, be it mapped or not.
bool is_reserved(CUdeviceptr address);
// What one access can reach from `allocation`: itself, and for a mapping the mappings that adjoin
// it, as far as `device` may use them. With no device, any will do.
interp::Range reach_of(const Allocation& allocation, std::optional<CUdevice> device);

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline std::byte* pointer_to(CUdeviceptr address) { return reinterpret_cast<std::byte*>(address); }

// Memory as the kernels of one context see it.
class KernelMemory : public interp::Memory {
 public:
  explicit KernelMemory(const Context& context) : context_(context) {}
  std::optional<interp::Range> find(std::uint64_t address) const override;
  std::uint64_t allocate(std::size_t size, std::size_t alignment) override;
  void release(std::uint64_t address) override;

 private:
  const Context& context_;
};

}  // namespace simgpu
