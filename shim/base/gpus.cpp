#include "base/gpus.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/arch.hpp"
#include "base/text.hpp"

namespace gpushim {
namespace {

struct Family {
  int sm;
  std::string_view names;  // separated by '|'; every word of a name must match a word of the text
};

// The first match wins, since workstation cards reuse numbers: the Quadro RTX 6000 is a Turing, the
// RTX A6000 an Ampere, the RTX 6000 Ada an Ada, and the RTX PRO 6000 a Blackwell.
constexpr auto kFamilies = std::to_array<Family>({
    {121, "gb10|spark"},
    {110, "thor"},
    {103, "b300|gb300"},
    {100, "b[12]00|gb200"},
    {120, "rtx pro|50[5-9]0|50[5-9]0[dt]*"},
    {90, "h[128]00|h20|gh200"},
    {89, "ada|l[24]|l20|l40|l40[gs]|40[5-9]0|40[5-9]0[dt]*"},
    {87, "orin"},
    {86, "a2|a1[06]|a10[gm]|a40|rtx a[45]00|a[1-6][05]00|30[5-9]0|30[5-9]0t*|2050|mx570"},
    {80, "a[18]00|a30"},
    {75, "t4|t4g|t[456]00|t1[02]00|t2000|quadro rtx|titan rtx|20[678]0|20[678]0[st]*"},
    {75, "16[356]0|16[356]0[st]*|mx[45]50"},
    {72, "xavier"},
    {70, "v100|v100s|gv100|titan v"},
    {62, "tx2"},
    {60, "p100|gp100"},
    {61, "p4|p40|p[46][02]0|p[1-6][02]00|p10[246]|10[3-8]0|10[3-8]0t*|titan xp|titan x pascal"},
    {61, "mx[12]50|mx[23]30|mx350"},
    {53, "jetson nano|tx1"},
    {52, "m4|m40|m6|m60|gtx 9[5-8]0|980t*|9[78]0m|gtx titan x|m6000"},
    {50, "m10|gtx 750|750t*|9[3-6]0m|9[34]0mx|k620|k[12]200"},
    {37, "k80"},
    {35, "k[24]0|k[24]0[cmx]|gtx 780|780t*"},
});

// "RTX5090-D" is "rtx 5090 d".
std::string words_of(std::string_view text) {
  std::string words;
  for (const char letter : lower_case(text)) {
    if (words.ends_with("rtx") || words.ends_with("gtx")) words += ' ';
    words += std::isalnum(static_cast<unsigned char>(letter)) != 0 ? letter : ' ';
  }
  return words;
}

bool is_named(std::string_view name, const std::vector<std::string_view>& words) {
  return std::ranges::all_of(split(name, ' '), [&](std::string_view pattern) {
    return std::ranges::any_of(words, [&](std::string_view word) {
      return fnmatch(std::string(pattern).c_str(), std::string(word).c_str(), 0) == 0;
    });
  });
}

}  // namespace

std::optional<int> parse_gpu(std::string_view text) {
  // A larger number is a model's, such as 980.
  constexpr int kAboveAnyCapability = 300;
  if (const auto arch = Arch::parse(text); arch && arch->sm < kAboveAnyCapability) return arch->sm;
  const std::string spaced = words_of(text);
  const auto words = split(spaced, ' ');
  for (const Family& family : kFamilies) {
    const auto names = split(family.names, '|');
    if (std::ranges::any_of(names, [&](std::string_view name) { return is_named(name, words); }))
      return family.sm;
  }
  return std::nullopt;
}

}  // namespace gpushim
