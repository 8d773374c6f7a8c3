#include "interp/ops/rules.hpp"

#include <unordered_map>

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

using Index = std::unordered_map<std::string_view, std::vector<const Rule*>>;

Index make_index() {
  Index index;
  for (const Rules family :
       {async_copy_rules(), atomic_rules(), barrier_rules(), bit_rules(), compare_rules(),
        control_rules(), convert_rules(), float_rules(), integer_rules(), matrix_move_rules(),
        mbarrier_rules(), memory_rules(), mma_rules(), move_rules(), video_rules(), warp_rules(),
        wmma_rules()}) {
    for (const Rule& rule : family) {
      for (const std::string_view opcode : gpushim::split(rule.opcodes, ' ')) {
        auto& rules = index[opcode];
        rules.insert(rule.only_with.empty() ? rules.end() : rules.begin(), &rule);
      }
    }
  }
  return index;
}

}  // namespace

const Rule& find_rule(const Decoder& decoder) {
  static const Index index = make_index();
  if (const auto found = index.find(decoder.opcode()); found != index.end()) {
    for (const Rule* rule : found->second) {
      if (rule->only_with.empty() || decoder.has(rule->only_with)) return *rule;
    }
  }
  throw BadPtx{fmt::format("{} is not simulated", decoder.form())};
}

}  // namespace simgpu::interp
