#pragma once

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "ptx/divergence/graph.hpp"
#include "ptx/families.hpp"

// A kernel in SSA form: what the passes between machine code and PTX work on.
namespace gpushim::sass {

using ptx::divergence::Id;
using ptx::divergence::kNone;

// Its value is the number of bits.
enum class Type : std::uint8_t { kVoid = 0, kBool = 1, k16 = 16, k32 = 32, k64 = 64 };

constexpr int bits_of(Type type) { return static_cast<int>(type); }
constexpr std::uint64_t all_ones(Type type) {
  return type == Type::k64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bits_of(type)) - 1;
}

// The orders of two numbers for which a comparison is true, as bits.
enum Relation : std::uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kNotEqual = kLess | kGreater };

enum class Code : std::uint8_t {
  kUndefined,
  kConstant,  // `number`
  kPhi,       // an input for each of the block's `previous`
  kUnder,     // value, predicate: the value, for an instruction that runs only if that is true
  kSelect,    // predicate, if true, if false

  kAdd,
  kSubtract,
  kMultiply,
  kMultiplyWide,
  kAnd,
  kOr,
  kXor,
  kNot,
  kShiftLeft,  // as in PTX, a shift past the width leaves no bit of the value
  kShiftRight,
  kCompare,  // `number` is a Relation
  kPack,     // low half, high half
  kLow,
  kHigh,
  kExtend,  // to twice the width

  kPtx,          // `text`, which builder.hpp describes
  kOutput,       // number `number` of an op that has `outputs`
  kSymbol,       // the address of `text` in its space; `number` is its place among the module's
                 // variables, or kNone
  kSharedArray,  // where the kernel's shared memory starts, in that space
  kLocalArray,
  kConstantArray,  // bank 2 of kernel `number`
  kRefused,        // the instruction `text`, and after a line end why: the kernel cannot be lifted

  // These are the halves of wider operations, which idioms.hpp puts together or spells out.
  kCarry,         // the sum, 3 terms, 2 carries in; `number` is a CarryOut
  kAddCarries,    // 3 terms, 2 carries in
  kCompareHigh,   // high halves, and how the low ones compared; `number` is a Relation
  kChoosesFirst,  // a, b, their minimum or maximum: whether that is a
  kCompareLow,    // the carry and the zero flag of a subtraction; `number` is a Relation
  kSine,          // of a number of turns; `text` is "sin" or "cos"

  // And these the parts of a product before Volta, for products.hpp.
  kHalfProduct,  // factor, factor, addend; `number` has bits of Xmad
  kShiftedSum,   // a, b, c: ((a + b) >> 16) + c, where the first sum has 33 bits

  // Each of these groups is replaced by a pass.
  kBank,  // `number` bytes from bank `text` at an offset, widened to the type

  kExternalCall,  // the function's address, then registers 4 to 13

  kGeneric,  // the address that the code means by this one

  kDivisionCheck,  // dividend, divisor: whether the fast division will not do

  kSynced,      // the lanes that a WARPSYNC has named
  kNarrowed,    // lanes, predicate: those of the lanes for which it is as it is for this one
  kRejoined,    // the lanes that a BSSY has found, and its BSYNC waits for
  kBreak,       // takes this lane out of a kRejoined
  kYield,       // after which a BSYNC may stop waiting
  kCounted,     // the lanes, once the code has asked which they are
  kActiveMask,  // the answer, from a kCounted
  kMembers,     // lanes, as an instruction's mask; `number` is 1 if it can do with those active

  kArgument,  // number `number` of its function
  kCall,      // of function `number`, with an input for each argument

  // The last op of a block, unless that has one way out.
  kBranch,  // to the first of `next` if its input is true
  kReturn,  // an input for each of the function's outputs
  kExit,
  kTrap,
};

enum class Effect : std::uint8_t {
  kPure,   // a function of its inputs
  kRead,   // stays where it is, but goes if its value is not used
  kWrite,  // stays
};

// How its value differs between the lanes of a warp.
enum class Spread : std::uint8_t { kAsInputs, kVarying, kUniform };

struct Op {
  Code code = Code::kUndefined;
  Type type = Type::kVoid;
  std::vector<Id> inputs;
  std::uint64_t number = 0;
  bool is_signed = false;
  std::string text;
  std::vector<Type> outputs;
  Effect effect = Effect::kPure;
  Spread spread = Spread::kAsInputs;
  bool is_guarded = false;  // it runs only if its last input is true
  Id block = kNone;         // constants are in none

  bool operator==(const Op&) const = default;
};

struct Block {
  std::vector<Id> ops;  // the phis first
  std::vector<Id> next;
  std::vector<Id> previous;
  Id function = 0;
};

// The kernel, which is the first, or a subroutine that is called and not copied.
struct Function {
  Id entry = 0;
  std::string_view name;
};

// Blocks are numbered in the order in which they are written out. Block 0 is empty, and leads to
// each function.
struct Program {
  std::deque<Op> ops;
  std::vector<Block> blocks;
  std::vector<Function> functions;
  ptx::Families families = 0;  // of the forms that it was made from
};

class Dominance {
 public:
  explicit Dominance(const Program& program);
  bool dominates(Id above, Id below) const { return tree_.leads_to(above, below); }

  std::vector<Id> order;  // of the blocks that can be reached, each after those that dominate it

 private:
  ptx::divergence::DepthFirst tree_;
};

}  // namespace gpushim::sass
