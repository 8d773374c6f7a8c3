#include "interp/ops/system_calls.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/text.hpp"
#include "interp/warp.hpp"

namespace simgpu::interp {
namespace {

using Arguments = std::array<u64, 5>;

// The size of a GPU's heap unless the program changes it.
constexpr u64 kHeapBytes = 8 << 20;

u64 read_value(Warp& warp, unsigned lane, u64 address, unsigned size) {
  u64 value = 0;
  std::memcpy(&value, warp.access(Space::kGeneric, address, size, Access::kRead, lane), size);
  return value;
}

std::string read_string(Warp& warp, unsigned lane, u64 address) {
  if (address == 0) return "(null)";
  std::string text;
  while (const u64 c = read_value(warp, lane, address++, 1)) text += static_cast<char>(c);
  return text;
}

u64 print(Warp& warp, unsigned lane, const Arguments& arguments) {
  if (arguments[0] == 0) return ~u64{0};
  const std::string format = read_string(warp, lane, arguments[0]);
  u64 cursor = arguments[1];
  u64 taken = 0;
  const auto next = [&](unsigned size) {
    ++taken;
    cursor = align_up(cursor, size) + size;
    return read_value(warp, lane, cursor - size, size);
  };
  for (std::size_t at = 0; at < format.size(); ++at) {
    const std::size_t end = format[at] == '%'
                                ? format.find_first_not_of("-+ #0123456789.*hlzjt", at + 1)
                                : std::string::npos;
    if (end == std::string::npos) {
      std::putchar(format[at]);
      continue;
    }
    std::string spec;
    for (; at < end; ++at)
      spec += format[at] == '*' ? fmt::to_string(static_cast<int>(next(4)))
                                : std::string(1, format[at]);
    const char conversion = format[end];
    const bool wide = spec.find_first_of("lzjt") != std::string::npos;
    std::erase_if(spec, [](char c) { return std::strchr("lzjt", c) != nullptr; });
    const std::string narrow = spec + conversion;
    if (std::strchr("diouxX", conversion) && wide) {
      std::printf(fmt::format("{}l{}", spec, conversion).c_str(), next(8));
    } else if (std::strchr("diouxXc", conversion)) {
      std::printf(narrow.c_str(), static_cast<int>(next(4)));
    } else if (std::strchr("aAeEfFgG", conversion)) {
      std::printf(narrow.c_str(), as_f64(next(8)));
    } else if (conversion == 's') {
      std::printf(narrow.c_str(), read_string(warp, lane, next(8)).c_str());
    } else if (conversion == 'p') {
      std::printf(narrow.c_str(), reinterpret_cast<void*>(next(8)));
    } else {
      std::fputs(conversion == '%' ? "%" : narrow.c_str(), stdout);
    }
  }
  return taken;
}

u64 fail_assertion(Warp& warp, unsigned lane, const Arguments& arguments) {
  warp.fault(Fault::Kind::kAssert, lane,
             fmt::format("{}:{}: {}: Assertion `{}` failed", read_string(warp, lane, arguments[1]),
                         static_cast<u32>(arguments[2]), read_string(warp, lane, arguments[3]),
                         read_string(warp, lane, arguments[0])));
}

u64 allocate(Warp& warp, unsigned, const Arguments& arguments) {
  if (arguments[0] > kHeapBytes) return 0;
  return warp.grid.image.memory().allocate(std::max<u64>(arguments[0], 1), 16);
}

u64 release(Warp& warp, unsigned lane, const Arguments& arguments) {
  if (arguments[0] == 0) return 0;
  Memory& memory = warp.grid.image.memory();
  const std::optional<Range> found = memory.find(arguments[0]);
  if (!found || found->begin != arguments[0]) {
    warp.fault(Fault::Kind::kIllegalAddress, lane,
               fmt::format("{} is freed but not allocated", gpushim::hex(arguments[0])));
  }
  memory.release(arguments[0]);
  warp.grid.last_allocation = {};
  return 0;
}

struct SystemCall {
  std::string_view name;
  std::size_t arguments;
  u64 (*run)(Warp&, unsigned lane, const Arguments&);
};
constexpr SystemCall kCalls[] = {{"vprintf", 2, print},
                                 {"__assertfail", 5, fail_assertion},
                                 {"malloc", 1, allocate},
                                 {"free", 1, release}};

}  // namespace

void system_call(Warp& warp, Mask lanes, std::string_view name, const std::vector<Place>& arguments,
                 const std::vector<Place>& results) {
  const SystemCall* call = std::ranges::find(kCalls, name, &SystemCall::name);
  const auto too_wide = [](const Place& place) { return place.bytes > sizeof(u64); };
  if (call == std::end(kCalls) || arguments.size() != call->arguments ||
      std::ranges::any_of(arguments, too_wide) || std::ranges::any_of(results, too_wide)) {
    warp.fault(Fault::Kind::kIllegalInstruction, first_lane(lanes),
               fmt::format("the function {} is not defined", name));
  }
  for (const unsigned lane : LanesOf{lanes}) {
    Arguments values{};
    for (std::size_t i = 0; i < arguments.size(); ++i)
      warp.read(warp.frame(), arguments[i], lane, &values[i]);
    const u64 value = call->run(warp, lane, values);
    for (const Place& result : results) warp.write(warp.frame(), result, lane, &value);
  }
}

}  // namespace simgpu::interp
