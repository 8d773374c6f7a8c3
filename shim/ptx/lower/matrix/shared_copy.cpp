// Real kernels have hundreds of mma, so a long sequence for one is written once and called.
#include <algorithm>

#include "ptx/lower/matrix/product.hpp"
#include "ptx/lower/matrix/rewrites.hpp"

namespace gpushim::ptx::matrix {
namespace {

// A modifier of our own, on the instruction inside the function.
constexpr std::string_view kInPlace = "in_place";
constexpr std::size_t kSelector = 5;  // of a sparse mma: a constant, so a part of the name

}  // namespace

bool call_shared_copy(const Instruction& in, int most_in_place, Emitter& out) {
  if (in.has(kInPlace) || out.dialect().most_products <= most_in_place) return false;
  const int bits = in.has("f64") ? 64 : 32;
  const char kind = bits == 64 ? 'd' : 'r';
  Instruction inner{fmt::format("{}.{}", in.opcode, kInPlace), in.operands};
  std::string name = fmt::format("__gpushim_{}", in.without("sync|aligned").opcode);
  if (in.operands.size() > kSelector) name += fmt::format("_{}", in.operands[kSelector]);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');

  // [0] is the result and [1] the arguments, as the caller and the function name them.
  Fragment outside[2], inside[2];
  for (std::size_t i = 0; i < std::min(in.operands.size(), kSelector); ++i) {
    const int side = i == 0 ? 0 : 1;
    Fragment renamed;
    for (const std::string& element : out.elements(in.operands[i])) {
      renamed.push_back(fmt::format("#{}_{}_{}", kind, i, renamed.size()));
      outside[side].push_back(element);
      inside[side].push_back(renamed.back());
    }
    inner.operands[i] = i < 4 ? braced(renamed) : join(renamed, ",");
  }
  const auto declare = [&](std::string_view param, int side) {
    return fmt::format(".param .align 8 .b{} {}[{}]", bits, param, outside[side].size());
  };
  const auto transfer = [&](bool load, std::string_view param, const Fragment& values) {
    std::string text;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::string slot = fmt::format("[{}+{}]", param, i * bits / 8);
      text += load ? fmt::format("ld.param.b{} {}, {};\n", bits, values[i], slot)
                   : fmt::format("st.param.b{} {}, {};\n", bits, slot, values[i]);
    }
    return text;
  };
  out.helper(name,
             fmt::format(".func ({}) {}({})", declare("result", 0), name, declare("operands", 1)),
             fmt::format("{}{}\n{}ret;", transfer(true, "operands", inside[1]), inner.text(),
                         transfer(false, "result", inside[0])));
  out.emit(R"(
    $operands;
    $result;
    $store
    call.uni (#A_result), $name, (#A_operands);
    $load)",
           {{"operands", declare("#A_operands", 1)},
            {"result", declare("#A_result", 0)},
            {"store", transfer(false, "#A_operands", outside[1])},
            {"name", name},
            {"load", transfer(true, "#A_result", outside[0])}});
  return true;
}

}  // namespace gpushim::ptx::matrix
