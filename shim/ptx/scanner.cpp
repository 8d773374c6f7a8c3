#include "ptx/scanner.hpp"

#include <algorithm>

namespace gpushim::ptx {
namespace {

using Kind = Statement::Kind;

// ".loc 1 2 3, function_name label + 4, inlined_at 5 6 7" has no semicolon to end it.
std::string_view skip_location(Scanner& scanner) {
  const char* start = scanner.position();
  for (int i = 0; i < 3; ++i) scanner.next();
  const std::string_view numbers(start, scanner.position());
  while (scanner.take(",")) {
    const int words = scanner.next() == "inlined_at" ? 3 : 1;
    for (int i = 0; i < words; ++i) scanner.next();
    if (scanner.take("+")) scanner.next();
  }
  return numbers;
}

}  // namespace

void Scanner::skip_line() { at_ = std::find(at_, end_, '\n'); }

bool Scanner::skip_comment() {
  const std::string_view rest(at_, end_);
  if (rest.starts_with("/*")) {
    const std::size_t close = rest.find("*/", 2);
    at_ = close == std::string_view::npos ? end_ : at_ + close + 2;
    return true;
  }
  if (!rest.starts_with("//") && !rest.starts_with('#')) return false;
  skip_line();
  return true;
}

void Scanner::skip_string() {
  // As in ptxas, a backslash escapes nothing: Windows paths end in one.
  at_ = std::find_if(at_, end_, [](char c) { return c == '"' || c == '\n'; });
  if (at_ != end_) ++at_;
}

bool Scanner::skip_statement() {
  for (;;) {
    if (at_ == end_) return false;
    const Block block(at_, end_);
    const unsigned stops = block.equal_to(';') | block.equal_to('/') | block.equal_to('"');
    if (stops == 0) {
      at_ += std::min<std::ptrdiff_t>(Block::kSize, end_ - at_);
      continue;
    }
    at_ += std::countr_zero(stops);
    if (*at_ == '/' && skip_comment()) continue;
    const char found = *at_++;
    if (found == ';') return true;
    if (found == '"') skip_string();
  }
}

bool may_hold_plain_name(std::string_view part, std::string_view text) {
  unsigned carried = 0;  // whether the block before ended inside a word
  for (std::size_t at = 0; at < part.size(); at += Block::kSize) {
    const Block block(part.begin() + at, text.end());
    const unsigned words = block.word_characters();
    const unsigned starts = block.letters() & ~(words << 1 | carried);
    if (starts != 0) return at + std::countr_zero(starts) < part.size();
    carried = words >> (Block::kSize - 1);
  }
  return false;
}

Statement next_statement(Scanner& scanner) {
  Statement statement;
  std::string_view token = scanner.next();
  const char* start = token.data();
  const auto finish = [&](Kind kind) {
    statement.kind = kind;
    statement.text = {start, scanner.position()};
    return statement;
  };
  if (token.empty()) return finish(Kind::kEnd);
  if (token[0] == '{') return finish(Kind::kOpen);
  if (token[0] == '}') return finish(Kind::kClose);
  if (token[0] == ';') return finish(Kind::kDirective);
  if (token[0] == '@') {
    statement.negated = scanner.take("!");
    statement.guard = scanner.next();
    token = scanner.next();
  }
  statement.opcode = token;
  if (token == ".loc") {
    statement.operands = skip_location(scanner);
    return finish(Kind::kDirective);
  }
  if (scanner.peek_char() == ':') {
    scanner.next();
    return finish(Kind::kLabel);
  }
  const bool directive = token.starts_with('.');
  if (!directive && !is_identifier(token)) return finish(Kind::kUnfinished);
  // Hand-written PTX puts space between modifiers: "ld.global .f32".
  while (!directive && scanner.peek_char() == '.') {
    scanner.next();
    statement.opcode = {token.begin(), scanner.position()};
  }
  const char* operands = scanner.position();
  if (!scanner.skip_statement()) return finish(Kind::kUnfinished);
  statement.operands = {operands, scanner.position() - 1};
  return finish(directive ? Kind::kDirective : Kind::kInstruction);
}

}  // namespace gpushim::ptx
