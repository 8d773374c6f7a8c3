#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "ptx/instruction.hpp"
#include "ptx/lower/dialect.hpp"
#include "ptx/lower/registers.hpp"

namespace gpushim::ptx {

// A value for $name in a template.
struct Binding {
  Binding(std::string_view key, std::string_view text) : name(key), value(text) {}
  template <std::integral T>
  Binding(std::string_view key, T number) : name(key), value(std::to_string(number)) {}

  std::string_view name;
  std::string value;
};

// What a rule answered.
struct Replacement {
  struct Function {
    std::string name, head, body;
  };

  std::string text;  // scratch names are still written with #
  std::optional<std::string> refusal;
  bool kept = false;
  bool griddepcontrol_removed = false;
  bool parameters_copied = false;
  std::vector<std::string> slow;
  std::vector<Function> helpers;
};

// Where a rule writes the replacement of one instruction, as templates of plain PTX in which
//   $0, $1      are the instruction's operands;
//   $name       is a binding; ${name} where a letter, digit or _ follows;
//   #r_name     is a scratch register, declared by its use: #p_ is .pred, #h_ .b16, #r_ .b32 and
//               #d_ .b64. It lives until the replacement ends, and may be passed in a binding;
//   #L_name     is a label.
// A rule never sees the guard, and may write a destination at any time: a source that is also a
// destination has been copied. An operand that is missing makes the kernel refused.
class Emitter {
 public:
  Emitter(const Dialect& dialect, const Registers& registers, const Instruction& in)
      : dialect_(dialect), registers_(registers), in_(in) {}

  void emit(std::string_view text, std::initializer_list<Binding> bindings = {});
  void emit(const Instruction& instruction);

  // Leaves the kernel out. Whatever is emitted, before or after, is ignored.
  void refuse(std::string_view reason);
  // Leaves the instruction as it is, when only its operands could show that it needs no change.
  void keep() { result_.kept = true; }
  // Tells the user that `what` is emulated at far below its native speed.
  void note_slow(std::string_view what) { result_.slow.emplace_back(what); }
  void note_griddepcontrol_removed() { result_.griddepcontrol_removed = true; }
  void note_parameters_copied() { result_.parameters_copied = true; }

  // Adds "`head` { `body` }" to the module once, or "`head`;" for a variable. The body is lowered
  // too and may use scratch names, but has no $. `name` should start with __gpushim_.
  void helper(std::string_view name, std::string_view head, std::string_view body = {});

  // A scratch register that no other call has returned: fresh('r') is "#r_7".
  std::string fresh(char kind) { return fmt::format("#{}_{}", kind, fresh_++); }
  // Operand `index`. If there is none, the kernel is refused and this is empty.
  std::string operand(std::size_t index);
  // The registers of "{a,b}" or of a vector register; any other operand alone.
  std::vector<std::string> elements(std::string_view operand) const;
  // As above, but always `count` of them: with any other number the kernel is refused.
  std::vector<std::string> elements(std::string_view operand, std::size_t count);
  // The width of a register, 1 for a predicate; 0 for a literal or a variable.
  int bits_of(std::string_view operand) const;
  // Computes "[base+offset]" into a fresh register of 32 bits (enough for .shared) or 64.
  std::string address(std::string_view operand, int bits);

  const Dialect& dialect() const { return dialect_; }
  int sm() const { return dialect_.arch.sm; }
  bool is_refused() const { return result_.refusal.has_value(); }
  // What has been emitted since the last call.
  std::string take() { return std::exchange(result_.text, {}); }
  Replacement finish() && { return std::move(result_); }

 private:
  const Dialect& dialect_;
  const Registers& registers_;
  const Instruction& in_;
  Replacement result_;
  int fresh_ = 0;
};

// "{a,b,c}".
std::string braced(const std::vector<std::string>& elements);

}  // namespace gpushim::ptx
