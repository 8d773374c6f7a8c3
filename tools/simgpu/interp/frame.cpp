#include <algorithm>
#include <utility>

#include "interp/warp.hpp"

namespace simgpu::interp {

void Registers::reset(const Code& code) {
  if (rows_.size() < code.row_count) rows_.resize(code.row_count);
  row_of_ = code.rows.data();
  for (u32 row = 0; row < code.poisoned_rows; ++row)
    map_lanes(kAllLanes, rows_[row], [] { return kPoison; });
}

void Warp::enter(Frame& frame, const Code& code) {
  frame.code = &code;
  frame.registers.reset(code);
  if (!frame.caller) instruction_ = code.instructions.data();
  u64 top = 0;
  for (const unsigned lane : LanesOf{frame.lanes}) {
    frame.stack_before[lane] = stacks[lane].size();
    top = std::max(top, frame.stack_before[lane]);
  }
  frame.local_offset = align_up(top, code.local_alignment);
  if (const u64 size = frame.local_offset + code.local_bytes; size != 0) {
    for (const unsigned lane : LanesOf{frame.lanes}) resize_stack(lane, size);
  }
  Frame* const current = std::exchange(frame_, &frame);
  for (const Preset& preset : code.presets) {
    Lanes& values = frame.registers[preset.slot];
    if (preset.by_lane) {
      for (const unsigned lane : LanesOf{frame.lanes}) values[lane] = preset.value(*this, lane);
    } else {
      map_lanes(kAllLanes, values, [value = preset.value(*this, 0)] { return value; });
    }
  }
  frame_ = current;
  make_ready({&frame, 0, frame.lanes, code.instructions[0].rank});
}

Frame& Warp::push_frame(Mask lanes, const Code& callee, const std::vector<Place>& results) {
  if (spare_frames_.empty()) spare_frames_.emplace_back();
  frames_.splice(frames_.end(), spare_frames_, spare_frames_.begin());
  Frame& frame = frames_.back();
  frame.lanes = lanes;
  frame.depth = frame_->depth + 1;
  frame.caller = frame_;
  frame.return_to = pc_;
  frame.results = &results;
  running_ &= ~lanes;
  enter(frame, callee);
  return frame;
}

void Warp::pop_frame() {
  Frame& frame = *frame_;
  for (const unsigned lane : lanes()) stacks[lane].resize(frame.stack_before[lane]);
  running_ &= ~active_;
  frame.lanes &= ~active_;
  make_ready(step(frame.caller, frame.return_to - 1, frame.return_to, active_));
  if (frame.lanes != 0) return;
  auto position = std::prev(frames_.end());
  while (&*position != &frame) --position;
  spare_frames_.splice(spare_frames_.begin(), frames_, position);
}

}  // namespace simgpu::interp
