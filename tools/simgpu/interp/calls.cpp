#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "interp/grid.hpp"

namespace simgpu::interp {
namespace {

using gpushim::cat;

constexpr u64 kMaxStackBytes = 512 * 1024;
constexpr unsigned kMaxCallDepth = 4096;

bool same_sizes(const std::vector<Place>& given, const std::vector<Place>& declared) {
  return std::ranges::equal(given, declared, [](const Place& a, const Place& b) {
    return a.bytes == b.bytes || (a.in_register && a.in_register->constant && b.bytes <= 8);
  });
}

}  // namespace

void Warp::resize_stack(unsigned lane, u64 size) {
  if (size > kMaxStackBytes) fault(Fault::Kind::kIllegalAddress, lane, "the stack overflows");
  resize_with_poison(stacks[lane], size);
}

void Warp::read(const Frame& frame, const Place& place, unsigned lane, void* bytes) {
  const void* source = place.in_register
                           ? static_cast<const void*>(&frame.in(*place.in_register)[lane])
                           : stacks[lane].data() + frame.local_offset + place.offset;
  std::memcpy(bytes, source, place.bytes);
}

void Warp::write(Frame& frame, const Place& place, unsigned lane, const void* bytes) {
  void* destination = place.in_register
                          ? static_cast<void*>(&frame.registers[place.in_register->slot][lane])
                          : stacks[lane].data() + frame.local_offset + place.offset;
  std::memcpy(destination, bytes, place.bytes);
}

namespace {

void pass(Warp& warp, Mask lanes, const Frame& from, const std::vector<Place>& sources, Frame& to,
          const std::vector<Place>& destinations) {
  std::vector<std::byte> bytes;
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    bytes.resize(std::max<u64>(sources[i].bytes, 8));
    for (const unsigned lane : LanesOf{lanes}) {
      warp.read(from, sources[i], lane, bytes.data());
      warp.write(to, destinations[i], lane, bytes.data());
    }
  }
}

}  // namespace

void Warp::call(Mask lanes, const Code& callee, const std::vector<Place>& arguments,
                const std::vector<Place>& results) {
  if (!same_sizes(arguments, callee.parameters) || !same_sizes(results, callee.results)) {
    fault(Fault::Kind::kIllegalInstruction, first_lane(lanes),
          cat("the call does not fit the parameters of ", callee.function->name));
  }
  if (frame_->depth == kMaxCallDepth) {
    fault(Fault::Kind::kIllegalAddress, first_lane(lanes), "the stack overflows");
  }
  Frame& frame = push_frame(lanes, callee, results);
  pass(*this, lanes, *frame_, arguments, frame, callee.parameters);
}

void Warp::return_from_call() {
  Frame& frame = *frame_;
  if (!frame.caller) return exit(active_);
  pass(*this, active_, frame, frame.code->results, *frame.caller, *frame.results);
  pop_frame();
}

}  // namespace simgpu::interp
