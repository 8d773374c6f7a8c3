#include "interp/code.hpp"

#include "interp/order.hpp"
#include "interp/rows.hpp"

namespace simgpu::interp {

std::vector<u32> successors(const std::vector<Instruction>& code, u32 at) {
  std::vector<u32> result = code[at].targets;
  if (code[at].falls_through || code[at].guard) result.push_back(at + 1);
  return result;
}

void analyse(Code& code, int) {
  rank_instructions(code.instructions);
  assign_rows(code);
}

}  // namespace simgpu::interp
