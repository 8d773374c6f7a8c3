#include "ptx/lower/parameters.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace gpushim::ptx {
namespace {

// The parameter block itself is aligned no further, so offsets beyond this are the compiler's own.
constexpr std::uint64_t kBlockAlignment = 32;
constexpr std::uint64_t kLargestBlock = 32764;

}  // namespace

void address_in_parameter_copy(const Instruction& /*in*/, Emitter& out) {
  out.note_parameters_copied();
  out.note_slow("cvta.param");
  out.emit(R"(
    mov.u64 #d_address, $1;
    add.u64 $0, #d_address, %gpushim_to_copy;)");
}

Result<std::string> parameter_copy(const Symbol& kernel) {
  const std::vector<Parameter>& parameters = kernel.parameters;
  const auto over_aligned = [](const Parameter& p) { return p.alignment > kBlockAlignment; };
  if (parameters.empty() || std::ranges::any_of(parameters, over_aligned) ||
      parameters.back().offset + parameters.back().size > kLargestBlock) {
    return make_error(
        "before sm_70 and PTX 7.7 it works only in a kernel, on parameters aligned to {} bytes at "
        "most",
        kBlockAlignment);
  }
  std::string text = fmt::format(
      "\n"
      ".local .align {} .b8 __gpushim_parameters[{}];\n"
      ".reg .b64 %gpushim_to_copy, %gpushim_word;\n",
      kBlockAlignment, parameters.back().offset + parameters.back().size);
  for (const Parameter& parameter : parameters) {
    const std::uint64_t step = std::gcd(std::gcd(parameter.size, parameter.alignment), 8);
    for (std::uint64_t at = 0; at < parameter.size; at += step) {
      text += fmt::format(
          "ld.param.b{} %gpushim_word, [{}+{}];\n"
          "st.local.b{} [__gpushim_parameters+{}], %gpushim_word;\n",
          8 * step, parameter.name, at, 8 * step, parameter.offset + at);
    }
  }
  return fmt::format(
      "{}cvta.local.u64 %gpushim_to_copy, __gpushim_parameters;\n"
      "mov.u64 %gpushim_word, {};\n"
      "sub.u64 %gpushim_to_copy, %gpushim_to_copy, %gpushim_word;\n",
      text, parameters[0].name);
}

}  // namespace gpushim::ptx
