#include "interp/text/lexer.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) {
  return (c >= 'a' && c <= 'z') || is_digit(c) || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

std::size_t word_end(std::string_view text, std::size_t from) {
  while (from < text.size() && is_word(text[from])) ++from;
  return from;
}

std::size_t number_end(std::string_view text) {
  std::size_t end = word_end(text, 1);
  if (end < text.size() && text[end] == '.') end = word_end(text, end + 1);
  const bool signed_exponent = end + 1 < text.size() && (text[end] == '-' || text[end] == '+') &&
                               (text[end - 1] | ' ') == 'e' &&
                               text.find_first_not_of("0123456789.") == end - 1;
  return signed_exponent ? word_end(text, end + 1) : end;
}

bool starts_with_fraction(std::string_view text) {
  return text[0] == '.' && text.size() > 1 && is_digit(text[1]);
}

bool starts_with_long_operator(std::string_view text) {
  if (text.size() < 2) return false;
  if (text[1] == '=') return std::string_view("<>=!").find(text[0]) != text.npos;
  return text[1] == text[0] && std::string_view("<>&|").find(text[0]) != text.npos;
}

std::size_t string_end(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

}  // namespace

Lexer::Lexer(std::string_view text) : rest_(text.substr(0, text.find('\0'))) {
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  scan();
}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    std::size_t length = 1;
    if (static_cast<unsigned char>(rest_[0]) <= ' ') {
      token_.line += rest_[0] == '\n';
    } else if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/", 2), rest_.size() - 2) + 2;
      token_.line += std::ranges::count(rest_.substr(0, length), '\n');
    } else {
      return;
    }
    rest_.remove_prefix(length);
  }
}

void Lexer::scan() {
  using enum Token::Kind;
  // The .5 of `mov.f32 x, .5` is a number, and the .1d of `tex.1d` is not.
  const bool follows_word = token_.kind == kName || token_.kind == kDotted;
  skip_blanks();
  std::size_t length = 1;
  if (rest_.empty()) {
    token_.kind = kEnd;
    length = 0;
  } else if (is_digit(rest_[0]) || (!follows_word && starts_with_fraction(rest_))) {
    token_.kind = kNumber;
    length = number_end(rest_);
  } else if (is_word(rest_[0]) || rest_[0] == '%') {
    token_.kind = kName;
    length = word_end(rest_, 1);
  } else if (rest_[0] == '.') {
    token_.kind = kDotted;
    length = word_end(rest_, 1);
    while (rest_.substr(length).starts_with("::")) length = word_end(rest_, length + 2);
  } else if (rest_[0] == '"') {
    token_.kind = kString;
    length = string_end(rest_);
  } else {
    token_.kind = kPunctuation;
    if (starts_with_long_operator(rest_)) length = 2;
  }
  token_.text = rest_.substr(0, length);
  rest_.remove_prefix(length);
}

Token Lexer::next() {
  if (at(Token::Kind::kEnd)) fail("more");
  const Token token = token_;
  scan();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail(what);
  return next().text;
}

void Lexer::skip_past(std::string_view text) {
  while (!accept(text)) next();
}

void Lexer::fail(std::string_view expected) const {
  const std::string found =
      at(Token::Kind::kEnd) ? "the end of the text"
                            : fmt::format("'{}'", gpushim::printable(token_.text.substr(0, 60)));
  throw BadPtx{fmt::format("line {}: expected {}, found {}", token_.line, expected, found)};
}

}  // namespace simgpu::interp
