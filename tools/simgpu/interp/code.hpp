#pragma once

#include <functional>
#include <string>
#include <vector>

#include "interp/types.hpp"

// A decoded function.
namespace simgpu::interp {

class Warp;
struct Team;
struct Function;
struct Variable;

struct Operand {
  const Lanes* constant = nullptr;
  u32 slot = 0;  // in the frame, unless it is a constant; slot 0 swallows writes to `_`
  bool negated = false;
};

struct Address {
  Space space = Space::kGeneric;
  Operand base;
  u64 offset = 0;
  u64 mask = ~u64{0};  // of the base register's width

  u64 at(u64 base_value) const { return (base_value + offset) & mask; }
};

// An instruction that lanes carry out together, perhaps from different places in the code.
struct Collective {
  std::string form;  // lanes meet only at instructions of the same form
  Operand members;
  bool whole_warp = false;  // all 32 lanes, at the same instruction
  std::vector<Operand> operands;
  std::function<void(Warp&, const Team&)> run;
  std::function<Mask(const Team&)> sources;  // the lanes that it reads, if not all its members
};

struct Instruction {
  std::function<void(Warp&)> run;  // for the warp's active lanes
  std::optional<Operand> guard;
  // Of diverged lanes, those with the lowest rank run first. See order.hpp.
  u32 rank = 0;
  u32 rank_on_repeat = 0;
  std::vector<u32> targets;
  bool falls_through = true;
  bool polls = false;  // it reads what another thread may be meant to change
  bool calls = false;
  bool closes_inner_loop = false;  // lanes that it sends round again take its own rank_on_repeat
  unsigned line = 0;
  std::string_view text;
};

// A slot that is filled when a function is entered: a special register or a variable's address.
struct Preset {
  u32 slot = 0;
  std::function<u64(const Warp&, unsigned lane)> value;
  bool by_lane = false;  // otherwise the whole warp has one value
};

// Where an argument or a result lies: in a register, or at an offset in the frame's local memory.
struct Place {
  std::optional<Operand> in_register;
  u64 offset = 0;
  u64 bytes = 0;
  Type type = kB64;      // of each element; a vector has a slot for each
  bool unsized = false;  // a parameter whose register gets the address of the argument
};

// An instruction names a register.
struct Use {
  u32 slot;
  u32 instruction;
  bool written;  // the whole of it, and not read
};

struct Code {
  const Function* function = nullptr;
  std::vector<Instruction> instructions;
  u32 slots = 1;
  std::vector<Use> uses;  // until the rows are assigned; see rows.hpp
  std::vector<u32> rows;  // by slot
  u32 row_count = 0;
  u32 poisoned_rows = 0;  // they come first
  std::vector<Preset> presets;
  u64 local_bytes = 0;
  u64 local_alignment = 16;
  std::vector<Place> parameters;
  std::vector<Place> results;
  std::vector<std::string> undecoded;  // why, for each instruction that will fault if it is run
};

// The instructions that can follow the one at `at`. Falling through comes last.
std::vector<u32> successors(const std::vector<Instruction>& code, u32 at);
// The successors of each.
using FlowGraph = std::vector<std::vector<u32>>;
FlowGraph flow_graph(const std::vector<Instruction>& code);

}  // namespace simgpu::interp
