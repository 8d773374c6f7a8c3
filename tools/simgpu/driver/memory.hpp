#pragma once

#include "simgpu/driver/context.hpp"
#include "simgpu/interp/program.hpp"

// All memory is the host's. What makes some of it a device's is this table of allocations.
namespace simgpu {

struct Allocation : Object {
  enum class Kind { kDevice, kManaged, kVariable, kPinned, kRegistered };

  ~Allocation() override;
  bool on_host() const { return kind == Kind::kPinned || kind == Kind::kRegistered; }

  Kind kind = Kind::kDevice;
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  void* context = nullptr;
  CUdevice device = 0;
  unsigned flags = 0;
};

// Lasts until it is freed or `owner` is destroyed.
Allocation& allocate(const Context& context, Object* owner, Allocation::Kind kind, std::size_t size,
                     std::size_t alignment = 512);
// The same for an allocation that the program asks for, whose size goes in the log.
Allocation& allocate_for_program(Context& context, Allocation::Kind kind, std::size_t size);
// Fails unless cuMemFree may be given this address.
Allocation& freeable(CUdeviceptr address);
Allocation* allocation_at(CUdeviceptr address);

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
