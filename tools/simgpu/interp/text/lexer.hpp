#pragma once

#include <string>
#include <string_view>

namespace simgpu::interp {

// PTX that cannot be read, linked or decoded. It never leaves the interpreter.
struct BadPtx {
  std::string message;
};

struct Token {
  // A dotted word is a directive or a modifier: `ld.u32` is a name and a dotted word.
  enum class Kind { kEnd, kName, kDotted, kNumber, kString, kPunctuation };
  Kind kind = Kind::kEnd;
  std::string_view text;
  unsigned line = 1;
};

// A position in PTX text. Copy it to look ahead or to come back.
class Lexer {
 public:
  Lexer() = default;
  explicit Lexer(std::string_view text);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }
  // Throws at the end of the text.
  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);
  void skip_past(std::string_view text);
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  void skip_blanks();
  void scan();

  std::string_view rest_;
  Token token_;
};

}  // namespace simgpu::interp
