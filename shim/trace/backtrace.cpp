#include "trace/backtrace.hpp"

#include <unwind.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <utility>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "real/objects.hpp"

namespace gpushim::trace {
namespace {

struct Frames {
  std::array<const void*, 64> addresses{};
  std::size_t count = 0;
  std::jmp_buf stop{};
};

constinit thread_local Frames* walking = nullptr;

void walk(Frames& frames) {
  if (setjmp(frames.stop) != 0) return;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        auto& found = *static_cast<Frames*>(data);
        found.addresses[found.count++] = reinterpret_cast<const void*>(_Unwind_GetIP(context));
        return found.count < found.addresses.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &frames);
}

}  // namespace

// The linker sends the unwinder's search for a frame's description here. Finding none, libgcc would
// read the code at that address, and a coroutine's outermost return address may be anything.
extern "C" const void* __real__Unwind_Find_FDE(char* address, void* bases);
extern "C" const void* __wrap__Unwind_Find_FDE(char* address, void* bases) {
  const void* description = __real__Unwind_Find_FDE(address, bases);
  if (description != nullptr || walking == nullptr) return description;
  walking->addresses[walking->count++] = address + 1;  // it asks about the byte before
  std::longjmp(walking->stop, 1);
}

// glibc's backtrace() would load libgcc_s into the program.
std::vector<const void*> backtrace() {
  const ForkDelay delay;  // the unwinder may walk the loaded objects
  Frames frames;
  Frames* const interrupted = std::exchange(walking, &frames);
  walk(frames);
  walking = interrupted;
  const auto shim = real::object_at(frames.addresses[0]);
  std::vector<const void*> outside;
  for (const void* address : frames.addresses) {
    if (address != nullptr && !(shim && shim->contains(address))) outside.push_back(address);
  }
  return outside;
}

std::vector<std::string> frame_words(std::span<const void* const> addresses) {
  constexpr std::size_t kLongestName = 200;
  const auto number = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  std::vector<std::string> words;
  for (const void* address : addresses) words.push_back(hex(number(address)));
  real::each_object([&](const real::Object& object) {
    std::vector<const void*> inside;
    std::ranges::copy_if(addresses, std::back_inserter(inside),
                         [&](const void* address) { return object.contains(address); });
    if (inside.empty()) return;
    const std::vector<const char*> names = object.symbols().names_at(inside);
    for (std::size_t i = 0, next = 0; next < inside.size(); ++i) {
      if (addresses[i] != inside[next]) continue;
      words[i] = fmt::format("{}+{}", object.path(), hex(number(addresses[i]) - object.base));
      if (const char* name = names[next++])
        words[i] += fmt::format(" ({})", demangle(name).substr(0, kLongestName));
    }
  });
  return words;
}

}  // namespace gpushim::trace
