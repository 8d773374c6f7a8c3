#include "ptx/declaration.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

// Keeps every size and offset far from overflow.
constexpr std::uint64_t kMostElements = std::uint64_t{1} << 40;

// Skips ".attribute"'s parentheses and tells whether they hold ".managed".
bool read_attributes(Scanner& scanner) {
  bool managed = false;
  int depth = 0;
  do {
    const std::string_view token = scanner.next();
    if (token.empty()) break;
    depth += (token == "(") - (token == ")");
    managed |= token == ".managed";
  } while (depth > 0);
  return managed;
}

}  // namespace

std::uint64_t size_of_type(std::string_view type) {
  if (one_of(type, "texref|samplerref|surfref")) return 8;
  if (one_of(type, "f16x2|bf16x2|tf32")) return 4;
  if (type == "bf16") return 2;
  if (type.empty() || !one_of(type.substr(0, 1), "b|s|u|f")) return 0;
  return parse_number<std::uint8_t>(type.substr(1)).value_or(0) / 8;
}

std::optional<std::uint64_t> parse_literal(std::string_view text) {
  if (text.ends_with('U')) text.remove_suffix(1);
  if (one_of(text.substr(0, 2), "0x|0X")) return parse_number<std::uint64_t>(text.substr(2), 16);
  if (one_of(text.substr(0, 2), "0b|0B")) return parse_number<std::uint64_t>(text.substr(2), 2);
  return parse_number<std::uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

Result<Qualifiers> read_qualifiers(Scanner& scanner) {
  Qualifiers found;
  bool of_pointee = false;  // what follows ".ptr" describes the memory pointed to
  while (scanner.peek_char() == '.') {
    for (const std::string_view word : split(scanner.next(), '.')) {
      if (word == "align") {
        const auto bytes = parse_literal(scanner.next());
        if (!bytes || *bytes == 0 || *bytes > kMostElements) return Error{".align needs a size"};
        if (!of_pointee) found.alignment = *bytes;
      } else if (word == "ptr") {
        of_pointee = true;
      } else if (word == "attribute") {
        found.managed |= read_attributes(scanner);
      } else if (one_of(word, "param|reg|global|const|shared|local|tex|entry|func")) {
        if (!of_pointee) found.space = word;
      } else if (one_of(word, "visible|weak|extern|common")) {
        found.linkage = word;
      } else if (one_of(word, "v2|v4|v8")) {
        found.vector = word[1] - '0';
      } else if (word == "pred" || size_of_type(word) > 0) {
        found.type = word;
      }
    }
  }
  return found;
}

Result<Declarator> read_declarator(Scanner& scanner) {
  Declarator found{scanner.next()};
  if (!is_identifier(found.name)) {
    return make_error("expected a name, found '{}'", printable(found.name.substr(0, 40)));
  }
  if (scanner.take("<")) {
    scanner.next();
    found.numbered = true;
    if (!scanner.take(">")) return Error{"expected '>'"};
  }
  while (scanner.take("[")) {
    const auto count = scanner.peek() == "]" ? 0 : parse_literal(scanner.next());
    if (!count || !scanner.take("]")) return Error{"an array's size must be one integer"};
    if (*count > kMostElements / std::max<std::uint64_t>(found.elements, 1)) {
      return Error{"an array has more than 2^40 elements"};
    }
    found.elements *= *count;
  }
  return found;
}

}  // namespace gpushim::ptx
