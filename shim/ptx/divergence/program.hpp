#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// A kernel with its calls inlined, reduced to what decides where the lanes of a warp go. Only
// reader.hpp knows PTX, so another front end can fill this in and use the rest of the folder.
namespace gpushim::ptx::divergence {

using Id = std::uint32_t;
inline constexpr Id kNone = ~Id{0};

using Mask = std::uint32_t;  // a bit for each lane
inline constexpr Mask kAllLanes = ~Mask{0};
inline constexpr int kWarpSize = 32;

enum class Code : std::uint8_t {
  kUndefined,
  kConstant,  // `number`
  kVariable,  // the address of a variable or of a kernel's parameter
  kFrame,     // the address of a thread's own variable: on its stack, or an argument of a call
  kLane,
  kThreadX,
  kThreadYZ,
  kBlockWidth,
  kGridIndex,  // any other index or size of the launch
  kVarying,

  kPhi,  // an input for each of the block's predecessors
  kMove,
  kConvert,  // to `number` bits
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kShiftLeft,
  kShiftRight,
  kAnd,
  kOr,
  kXor,
  kNot,
  kEqual,
  kLess,
  kFloatEqual,
  kSelect,  // condition, if true, if false
  kOther,   // any other function of its inputs
  kActiveMask,
  kBranch,  // on its input; last in its block
  kFence,
  kCall,  // of a function that is not inlined; it may write to the frames among its inputs

  // The first input is an address, to which `number` is added.
  kLoad,
  kStore,
  kAtomic,
  kExchange,        // an atomic that can take back what another has done
  kCompareAndSwap,  // address, expected, new

  // Lanes meet at these. The first input is the member mask.
  kBallot,
  kMatch,
  kVote,       // its members all get the same
  kBroadcast,  // mask, value, lane, bounds
  kShuffle,    // mask, value
  kCollective,
  kWarpBarrier,
  kArrive,
  kBarrier,
  kUnknownCall,  // it may hold any of these
};

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kLocal, kConstant };

struct Op {
  Code code = Code::kUndefined;
  std::uint8_t bits = 32;  // of its inputs; 1 for predicates
  bool is_signed = false;
  Space space = Space::kGeneric;
  bool ordered = false;     // an access that is meant for other threads: volatile, atomic and so on
  bool heads_loop = false;  // a phi whose value may be of the iteration before
  bool may_be_stack = false;  // it stands for variables that stack.hpp has lost from sight
  Id block = 0;
  Id result = kNone;       // a register
  std::vector<Id> inputs;  // registers; after ssa.hpp, the ops that made their values
  std::int64_t number = 0;
  std::string_view opcode;

  bool is_access() const { return code >= Code::kLoad && code <= Code::kCompareAndSwap; }
  bool reads() const { return is_access() && code != Code::kStore; }
  bool writes() const { return is_access() && code != Code::kLoad; }
  bool meets() const { return code >= Code::kBallot; }
};

struct BasicBlock {
  std::vector<Id> ops;
  std::vector<Id> next;  // with a branch: where it goes if true, and if false
  bool traps = false;
};

// Starts at block 0, which nothing jumps to. Op 0 is the undefined value.
struct Program {
  std::vector<Op> ops = {{}};
  std::vector<BasicBlock> blocks = {{.ops = {0}}};
  Id registers = 0;
  bool is_unoptimised = false;  // so that even a plain variable is read each time
  bool exits_in_callee = false;

  // Does not put it in its block's list.
  Id add(Op op) {
    ops.push_back(std::move(op));
    return ops.size() - 1;
  }
  bool may_poll(Id id) const {
    const Op& op = ops[id];
    return op.code == Code::kFence || (op.reads() && (op.ordered || is_unoptimised));
  }
  Id condition(Id block) const { return ops[blocks[block].ops.back()].inputs[0]; }
};

// The steps that are left, so that no text takes time out of all proportion. Once they are spent,
// each pass stops early and its result means nothing.
class Budget {
 public:
  explicit Budget(std::int64_t steps) : steps_(steps) {}
  bool spend(std::size_t steps) { return (steps_ -= static_cast<std::int64_t>(steps)) >= 0; }
  void give_up() { steps_ = -1; }
  std::int64_t left() const { return steps_; }
  bool is_spent() const { return steps_ < 0; }

 private:
  std::int64_t steps_;
};

}  // namespace gpushim::ptx::divergence
