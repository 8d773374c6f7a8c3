#include "base/text.hpp"
#include "interp/grid.hpp"

namespace simgpu::interp {
namespace {

bool contains(const Range& range, u64 address, u64 size) {
  return address - range.begin < range.size && size <= range.size - (address - range.begin);
}

std::byte* within(std::span<std::byte> bytes, u64 base, u64 address, u64 size) {
  return contains({base, bytes.size()}, address, size) ? &bytes[address - base] : nullptr;
}

}  // namespace

void resize_with_poison(std::vector<std::byte>& bytes, std::size_t size) {
  const std::size_t old_size = bytes.size();
  bytes.resize(size);
  for (std::size_t i = old_size; i < size; ++i)
    bytes[i] = static_cast<std::byte>(kPoison >> i % 8 * 8);
}

std::byte* Warp::global(u64 address, u64 size, Access kind) {
  Range& last = grid.last_allocation[static_cast<int>(kind)];
  if (!contains(last, address, size)) {
    const std::optional<Range> found = grid.image.memory().find(address);
    if (!found || !contains(*found, address, size)) return nullptr;
    if (kind == Access::kWrite && grid.image.is_constant(address)) return nullptr;
    last = *found;
  }
  return reinterpret_cast<std::byte*>(address);
}

std::byte* Warp::access(Space space, u64 address, u64 size, Access kind, unsigned lane,
                        u64 alignment) {
  if (space == Space::kGeneric) {
    space = space_of(address);
    address -= window_of(space);
  }
  std::byte* bytes = nullptr;
  if (space == Space::kGlobal) {
    bytes = global(address, size, kind);
  } else if (space == Space::kShared) {
    // Compilers leave rubbish in the high half of a 64-bit shared address, and GPUs ignore it.
    bytes = within(block.shared, kSharedBase, static_cast<u32>(address), size);
    if (!bytes) bytes = within(block.reserved_shared, kReservedSharedBase, address, size);
  } else if (space == Space::kConst) {
    if (grid.image.is_constant(address)) bytes = global(address, size, kind);
  } else if (space == Space::kLocal || address < kParamBase) {
    bytes = within(stacks[lane], kLocalBase, address, size);  // a call's parameters are local
  } else if (kind == Access::kRead) {
    const std::span<const std::byte> parameters = grid.launch.parameters;
    bytes = within({const_cast<std::byte*>(parameters.data()), parameters.size()}, kParamBase,
                   address, size);
  }
  const bool aligned = (address & ((alignment != 0 ? alignment : size) - 1)) == 0;
  if (bytes && aligned) return bytes;
  fault(bytes ? Fault::Kind::kMisalignedAddress : Fault::Kind::kIllegalAddress, lane,
        gpushim::cat(kind == Access::kRead ? "reading " : "writing ", size, " bytes at ",
                     name_of(space), " address ", gpushim::hex(address),
                     bytes ? " is misaligned" : " is out of range"));
}

std::byte* Warp::access_shared(Space space, u64 address, u64 size, unsigned lane) {
  if (space == Space::kGeneric && space_of(address) != Space::kShared) {
    fault(Fault::Kind::kIllegalAddress, lane,
          gpushim::cat("generic address ", gpushim::hex(address), " is not in shared memory"));
  }
  return access(space, address, size, Access::kRead, lane);
}

}  // namespace simgpu::interp
