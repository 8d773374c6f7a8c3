#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "interp/warp.hpp"

namespace simgpu::interp {
namespace {

constexpr u64 kMaxStackBytes = 512 * 1024;
constexpr unsigned kMaxCallDepth = 4096;

bool is_literal(const Place& place) { return place.in_register && place.in_register->constant; }

bool fits(const std::vector<Place>& given, std::span<const Place> declared) {
  if (given.size() + 1 == declared.size() && declared.back().unsized)
    declared = declared.first(given.size());
  return std::ranges::equal(given, declared, [](const Place& a, const Place& b) {
    if (b.unsized) return !a.in_register;
    return a.bytes == b.bytes || a.bytes == 0 || (is_literal(a) && b.bytes <= 8);
  });
}

// Calls visit(slot, offset, size) for each register of a place.
template <typename Visit>
void for_each_slot(const Place& place, const Visit& visit) {
  const u64 size = std::min(place.type.bytes(), 8U);
  Operand slot = *place.in_register;
  for (u64 at = 0; at < place.bytes; at += size, ++slot.slot) visit(slot, at, size);
}

}  // namespace

void Warp::resize_stack(unsigned lane, u64 size) {
  if (size > kMaxStackBytes) fault(Fault::Kind::kIllegalAddress, lane, "the stack overflows");
  resize_with_poison(stacks[lane], size);
}

void Warp::read(const Frame& frame, const Place& place, unsigned lane, void* bytes) {
  if (!place.in_register) {
    std::memcpy(bytes, stacks[lane].data() + frame.local_offset + place.offset, place.bytes);
    return;
  }
  for_each_slot(place, [&](const Operand& slot, u64 at, u64 size) {
    std::memcpy(static_cast<std::byte*>(bytes) + at, &frame.in(slot)[lane], size);
  });
}

void Warp::write(Frame& frame, const Place& place, unsigned lane, const void* bytes) {
  if (!place.in_register) {
    std::memcpy(stacks[lane].data() + frame.local_offset + place.offset, bytes, place.bytes);
    return;
  }
  for_each_slot(place, [&](const Operand& slot, u64 at, u64 size) {
    std::memcpy(&frame.registers[slot.slot][lane], static_cast<const std::byte*>(bytes) + at, size);
  });
}

namespace {

void pass(Warp& warp, Mask lanes, const Frame& from, const std::vector<Place>& sources, Frame& to,
          const std::vector<Place>& destinations) {
  std::vector<u64> words;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Place& source = sources[i];
    const Place& destination = destinations[i];
    words.resize(source.bytes / 8 + 1);
    for (const unsigned lane : LanesOf{lanes}) {
      warp.read(from, source, lane, words.data());
      if (destination.unsized) words[0] = kLocalBase + from.local_offset + source.offset;
      if (is_literal(source) && source.type.format == &kF64 && destination.type == kSingle)
        words[0] = Literal{Literal::Kind::kFloat64, words[0]}.as(kSingle);
      warp.write(to, destination, lane, words.data());
    }
  }
}

}  // namespace

void Warp::call(Mask lanes, const Code& callee, const std::vector<Place>& arguments,
                const std::vector<Place>& results) {
  if (!fits(arguments, callee.parameters) || !fits(results, callee.results)) {
    fault(Fault::Kind::kIllegalInstruction, first_lane(lanes),
          fmt::format("the call does not fit the parameters of {}", callee.function->name));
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
