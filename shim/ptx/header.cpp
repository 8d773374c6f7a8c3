#include "ptx/header.hpp"

#include <algorithm>

namespace gpushim::ptx {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

void drop_through(std::string_view& text, std::string_view end, std::size_t from) {
  const std::size_t at = text.find(end, from);
  const bool ends = at == std::string_view::npos || text.substr(0, at).find('\0') != text.npos;
  text.remove_prefix(ends ? text.size() : at + end.size());
}

std::string_view next_word(std::string_view& text) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\f,"), text.size()));
    if (text.starts_with("//") || text.starts_with('#')) {
      drop_through(text, "\n", 1);
    } else if (text.starts_with("/*")) {
      drop_through(text, "*/", 2);
    } else {
      break;
    }
  }
  constexpr std::size_t kLongestWord = 64;
  const std::string_view start = text.substr(0, kLongestWord);
  const std::string_view word = start.substr(0, start.find_first_of(" \t\r\n\f,/;\0"sv));
  text.remove_prefix(word.size());
  return word;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

}  // namespace

Result<Header> read_header(std::string_view text) {
  text = without_byte_order_mark(text);
  if (next_word(text) != ".version") return Error{"the text does not start with .version"};
  const std::string_view version_text = next_word(text);
  const auto version = Version::parse(version_text);
  if (!version) return make_error("'{}' is not a PTX version", printable(version_text));
  if (next_word(text) != ".target") return Error{"no .target follows .version"};
  std::string_view target_text = next_word(text);
  // Options may stand before the architecture.
  while (target_text.starts_with("texmode_") || target_text == "debug" ||
         target_text == "map_f64_to_f32") {
    target_text = next_word(text);
  }
  const auto target = Arch::parse(target_text);
  if (!target) return make_error("'{}' is not a PTX target", printable(target_text));
  return Header{*version, *target, version_text, target_text};
}

std::string with_version(std::string_view text, const Header& header, Version version) {
  text = without_byte_order_mark(text);
  const auto at = static_cast<std::size_t>(header.version_text.data() - text.data());
  return fmt::format("{}{}{}", text.substr(0, at), version.text(),
                     text.substr(at + header.version_text.size()));
}

}  // namespace gpushim::ptx
