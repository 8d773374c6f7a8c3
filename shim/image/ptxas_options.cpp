#include "image/ptxas_options.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"
#include "image/fatbin.hpp"

namespace gpushim::image {
namespace {

// `gpushim prepare` reads binaries that nobody has chosen to run.
bool names_a_file(std::string_view option) {
  constexpr auto kOptions =
      std::to_array<std::string_view>({"-o", "--output-file", "-optf", "--options-file"});
  return std::ranges::count(kOptions, option.substr(0, option.find('='))) > 0 ||
         option.find('/') != std::string_view::npos;
}

}  // namespace

Result<std::vector<std::string>> options_in(const Image& image) {
  std::vector<std::string> options;
  for (const std::string_view option : split(ptxas_options(image), ' ')) {
    if (names_a_file(option))
      return make_error("its ptxas option {} names a file", printable(option));
    options.emplace_back(option);
  }
  return options;
}

std::string options_that_matter(std::string_view command_line) {
  // Each long name, and its short one.
  constexpr auto kNames = std::to_array<std::array<std::string_view, 2>>({
      {"fmad", "fmad"},
      {"maxrregcount", "maxrregcount"},
      {"maxntid", "maxntid"},
      {"minnctapersm", "minnctapersm"},
      {"def-load-cache", "dlcm"},
      {"def-store-cache", "dscm"},
      {"force-load-cache", "flcm"},
      {"force-store-cache", "fscm"},
      {"opt-level", "O"},
  });
  std::string text(command_line);
  std::ranges::replace(text, '=', ' ');
  // -Xptxas takes a list, and --maxntid too.
  for (std::size_t at = 0; (at = text.find(",-", at)) != std::string::npos;) text[at] = ' ';
  const std::vector<std::string_view> words = split(text, ' ');
  std::string options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with('-')) continue;
    std::string_view name = words[i].substr(words[i].starts_with("--") ? 2 : 1);
    std::string_view value = i + 1 < words.size() ? words[i + 1] : "";
    if (name == "G" || name == "device-debug") name = "O0";
    if (name.size() == 2 && name[0] == 'O') {
      value = name.substr(1);
      name = "O";
    }
    const auto* row =
        std::ranges::find_if(kNames, [&](auto& one) { return one[0] == name || one[1] == name; });
    const auto is_plain = [](unsigned char one) { return std::isalnum(one) != 0 || one == ','; };
    if (row != kNames.end() && !value.empty() && std::ranges::all_of(value, is_plain))
      options += fmt::format("{}{}={}", options.empty() ? "--" : " --", row->front(), value);
  }
  return options;
}

}  // namespace gpushim::image
