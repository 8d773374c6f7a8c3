#pragma once

#include <map>

#include "interp/code.hpp"
#include "interp/text/body.hpp"

namespace simgpu::interp {

class Image;

// What a name stands for in an instruction.
struct Meaning {
  Space space = Space::kRegister;
  Operand operand;  // the register, or the address; wide registers take several slots in a row
  const Declaration* declaration = nullptr;
  const Function* function = nullptr;
  std::optional<u64> frame_offset;  // of local variables and a call's parameters
};

// Gives a function's registers their slots and its variables their addresses, as they are met.
class Names {
 public:
  Names(Image& image, Code& code) : image_(image), code_(code) {}

  int sm() const;
  // `name` lies in the text, where only earlier declarations count. Throws BadPtx.
  const Meaning& find(const Scope& scope, std::string_view name);
  Operand constant(u64 value);
  Operand special(const Term& term);
  // A register that the text does not name.
  Operand temporary() { return {.slot = code_.slots++}; }

 private:
  Meaning declared(const Declaration& declaration);
  Meaning variable(const Variable& variable);
  Operand preset(std::function<u64(const Warp&, unsigned)> value, bool by_lane = false);

  Image& image_;
  Code& code_;
  // By the declaration or symbol, and the number within name<N>.
  std::map<std::pair<const void*, unsigned>, Meaning> known_;
  std::map<std::pair<std::string_view, std::string_view>, Operand> specials_;
};

}  // namespace simgpu::interp
