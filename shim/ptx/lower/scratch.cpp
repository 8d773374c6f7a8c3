#include "ptx/lower/scratch.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "ptx/scanner.hpp"

namespace gpushim::ptx {
namespace {

struct RegisterClass {
  char letter;
  int bits;
  std::string_view type;
};

constexpr RegisterClass kKinds[] = {
    {'p', 1, ".pred"}, {'h', 16, ".b16"}, {'r', 32, ".b32"}, {'d', 64, ".b64"}};

}  // namespace

std::string_view leading_name(std::string_view text) {
  const auto ends_name = [](char c) { return c < '0' || !Scanner::is_word(c); };
  return {text.begin(), std::ranges::find_if(text, ends_name)};
}

std::string scratch_prefix(std::string_view statement) {
  std::uint64_t unused = 0;
  for (std::size_t at = 0; (at = statement.find(kScratchStem, at)) != std::string_view::npos;) {
    at += kScratchStem.size();
    const std::size_t end = statement.find_first_not_of("0123456789", at);
    if (const auto taken = parse_number<std::uint32_t>(statement.substr(at, end - at))) {
      unused = std::max(unused, std::uint64_t{*taken} + 1);
    }
  }
  return fmt::format("{}{}", kScratchStem, unused);
}

NamedScratch name_scratch(std::string_view text, std::string_view prefix) {
  NamedScratch named;
  named.text.reserve(text.size() * 3 / 2);
  std::vector<std::string_view> names;
  for (std::size_t at; (at = text.find('#')) != std::string_view::npos;) {
    (named.text += text.substr(0, at)) += prefix;
    text.remove_prefix(at + 1);
    names.push_back(leading_name(text));
  }
  named.text += text;
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  std::string& out = named.declarations;
  for (const RegisterClass& kind : kKinds) {
    const std::size_t start = out.size();
    for (const std::string_view name : names) {
      if (!name.starts_with(kind.letter)) continue;
      out += out.size() == start ? fmt::format(".reg {} ", kind.type) : ",";
      (out += prefix) += name;
    }
    if (out.size() != start) out += ";\n";
  }
  return named;
}

int scratch_bits(std::string_view name) {
  if (!name.starts_with('#') && !name.starts_with(kScratchStem)) return 0;
  const std::size_t underscore = name.find('_');
  if (underscore == std::string_view::npos) return 0;
  const auto* kind = std::ranges::find(kKinds, name[underscore - 1], &RegisterClass::letter);
  return kind == std::end(kKinds) ? 0 : kind->bits;
}

char scratch_kind(int bits) {
  const auto* kind = std::ranges::find(kKinds, bits, &RegisterClass::bits);
  return kind == std::end(kKinds) ? '\0' : kind->letter;
}

}  // namespace gpushim::ptx
