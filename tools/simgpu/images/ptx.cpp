#include "simgpu/images/ptx.hpp"

#include <algorithm>

#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

// Takes the next word off `rest`, passing over comments and punctuation. Empty at the end.
std::string_view next_word(std::string_view& rest) {
  constexpr std::string_view kSeparators = " \t\r\n\f\v,;(){}/";
  const auto drop = [&](std::size_t count) { rest.remove_prefix(std::min(count, rest.size())); };
  while (!rest.empty() && kSeparators.find(rest.front()) != rest.npos) {
    if (rest.starts_with("//")) {
      drop(rest.find('\n'));
    } else if (rest.starts_with("/*")) {
      drop(rest.find("*/", 2));
      drop(2);
    } else {
      drop(1);
    }
  }
  const std::string_view word = rest.substr(0, rest.find_first_of(kSeparators));
  drop(word.size());
  return word;
}

}  // namespace

PtxHeader read_ptx_header(std::string_view ptx) {
  require(ptx.find(".version") != ptx.npos || ptx.find(".target") != ptx.npos,
          CUDA_ERROR_INVALID_IMAGE);
  const bool has_version = next_word(ptx) == ".version";
  const std::string_view version_text = next_word(ptx);
  const auto version = gpushim::Version::parse(version_text);
  if (!has_version || !version) {
    fail(CUDA_ERROR_INVALID_PTX, "ptxas fatal   : Missing .version directive at start of file");
  }
  const bool has_target = next_word(ptx) == ".target";
  const auto target = gpushim::Arch::parse(next_word(ptx));
  if (!has_target || !target) {
    fail(CUDA_ERROR_INVALID_PTX, "ptxas fatal   : Missing .target directive at start of file");
  }
  return {*version, version_text, *target};
}

std::set<std::string> ptx_kernel_names(std::string_view ptx) {
  std::set<std::string> names;
  while (!ptx.empty()) {
    if (next_word(ptx) == ".entry") names.emplace(next_word(ptx));
  }
  return names;
}

}  // namespace simgpu
