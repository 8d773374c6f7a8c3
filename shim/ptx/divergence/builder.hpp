#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/divergence/program.hpp"
#include "ptx/module.hpp"

namespace gpushim::ptx::divergence {

// Appends ops to a program, and knows the registers that PTX's names stand for.
class Builder {
 public:
  explicit Builder(const Module& module) : module_(module) {}

  // These return the op's result, which is a new register unless it has one.
  Id emit(Op op);
  Id emit(Code code, std::vector<Id> inputs) {
    return emit({.code = code, .inputs = std::move(inputs)});
  }
  // For a value that is the same throughout.
  Id emit_at_start(Code code, std::int64_t number = 0);
  Id constant(std::int64_t number);

  Id new_block();
  void jump(Id target) { program.blocks[block].next = {target}; }
  void branch(Id condition, Id if_true, Id if_false);

  void enter_function();
  void open_scope() { scopes_.push_back(hidden_.size()); }
  void close_scope();
  void bind(std::string_view name, Id reg);
  Id new_register() { return program.registers++; }
  bool is_frame(Id reg) const { return reg < frames_.size() && frames_[reg]; }

  // An operand of an instruction whose type has `bits`.
  Id source(std::string_view text, int bits = 64);
  void assign(std::string_view name, Op op);

  Program program;
  Id block = 0;

 private:
  Id named(std::string_view name);

  const Module& module_;
  std::unordered_map<std::int64_t, Id> constants_;
  std::unordered_map<std::string_view, Id> globals_;  // variables and special registers
  std::unordered_map<std::string_view, Id> names_;
  std::vector<std::pair<std::string_view, Id>> hidden_;  // by the open scopes
  std::vector<std::size_t> scopes_;
  std::vector<bool> frames_;
};

}  // namespace gpushim::ptx::divergence
