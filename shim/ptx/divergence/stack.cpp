#include "ptx/divergence/stack.hpp"

#include <map>
#include <tuple>
#include <utility>

namespace gpushim::ptx::divergence {
namespace {

// What a register ever holds, as far as the stack goes.
struct Pointer {
  enum Kind : std::uint8_t { kUnset, kNumber, kElsewhere, kInFrame, kLost };
  Kind kind = kUnset;
  Id frame = kNone;
  std::int32_t offset = 0;

  bool operator==(const Pointer&) const = default;
};

constexpr int kWidestAccess = 16;

class StackPromoter {
 public:
  StackPromoter(Program& program, const Graph& graph)
      : program_(program), graph_(graph), pointers_(program.registers), lost_(program.registers) {}

  void run(Budget& budget) {
    do {
      changed_ = false;
      for (const Id block : graph_.order) {
        for (const Id op : program_.blocks[block].ops) follow(program_.ops[op]);
      }
    } while (changed_ && budget.spend(program_.ops.size()));
    rest_ = program_.registers++;
    for (const Id block : graph_.order) {
      std::vector<Id> ops;
      if (block == 0) ops.push_back(program_.add({.code = Code::kVarying, .result = rest_}));
      for (const Id op : program_.blocks[block].ops) rewrite(op, ops);
      program_.blocks[block].ops = std::move(ops);
    }
  }

 private:
  using Cell = std::tuple<Id, std::int64_t, int>;  // frame, offset, bytes

  void raise(bool& flag) { changed_ |= !std::exchange(flag, true); }

  // Whether it may point into the stack.
  bool lose(const Pointer& pointer) {
    if (pointer.kind == Pointer::kInFrame && !lost_[pointer.frame])
      lost_[pointer.frame] = changed_ = true;
    return pointer.kind >= Pointer::kInFrame;
  }

  void merge(Id reg, Pointer pointer) {
    Pointer& held = pointers_[reg];
    if (pointer.kind == Pointer::kUnset || pointer == held) return;
    if (held.kind != Pointer::kUnset) {
      const bool was_in_stack = lose(held);
      pointer = {lose(pointer) || was_in_stack ? Pointer::kLost : Pointer::kElsewhere};
    }
    changed_ |= std::exchange(held, pointer) != pointer;
  }

  Pointer mix(const std::vector<Id>& inputs) {
    bool in_stack = false;
    for (const Id input : inputs) in_stack |= lose(pointers_[input]);
    return {in_stack ? Pointer::kLost : Pointer::kElsewhere};
  }

  Pointer sum(const Op& op) {
    Pointer a = pointers_[op.inputs[0]];
    Pointer b = pointers_[op.inputs[1]];
    if (b.kind == Pointer::kInFrame) std::swap(a, b);
    // LLVM writes an addition as `or` where it knows the alignment.
    const bool adds = op.code == Code::kAdd || (a.offset & b.offset) == 0;
    if (a.kind != Pointer::kInFrame || b.kind != Pointer::kNumber || !adds) return mix(op.inputs);
    return {Pointer::kInFrame, a.frame, static_cast<std::int32_t>(0U + a.offset + b.offset)};
  }

  bool is_promoted(const Op& op) const {
    const Pointer& address = pointers_[op.inputs[0]];
    return address.kind == Pointer::kInFrame && !lost_[address.frame];
  }

  bool may_be_on_stack(const Op& op) const {
    if (op.space == Space::kGlobal || op.space == Space::kShared) return false;
    return op.space == Space::kLocal || pointers_[op.inputs[0]].kind >= Pointer::kInFrame ||
           (published_ && op.space == Space::kGeneric);
  }

  Cell cell_of(const Op& op) const {
    const Pointer& address = pointers_[op.inputs[0]];
    return {address.frame, address.offset + op.number, op.bits / 8};
  }

  Id register_of(const Cell& cell) {
    const auto [entry, is_new] = cells_.try_emplace(cell, program_.registers);
    if (is_new) {
      pointers_.resize(++program_.registers);
      changed_ = true;
    }
    return entry->second;
  }

  // The cells that a load overlaps, and whether it reads just one, whole.
  std::pair<std::vector<Id>, bool> cells_under(const Op& op) const {
    const auto [frame, offset, bytes] = cell_of(op);
    std::vector<Id> found;
    const auto end = cells_.lower_bound({frame, offset + bytes, 0});
    for (auto at = cells_.lower_bound({frame, offset - kWidestAccess, 0}); at != end; ++at) {
      if (std::get<1>(at->first) + std::get<2>(at->first) > offset) found.push_back(at->second);
    }
    return {found, found.size() == 1 && cells_.contains(cell_of(op))};
  }

  Pointer loaded(const Op& op) {
    if (!is_promoted(op)) return {may_be_on_stack(op) ? Pointer::kLost : Pointer::kElsewhere};
    const auto [cells, whole] = cells_under(op);
    if (cells.empty()) return {};
    return whole ? pointers_[cells[0]] : mix(cells);
  }

  void follow(const Op& op) {
    if (op.result == kNone) return;
    switch (op.code) {
      case Code::kConstant:
        return merge(op.result, {Pointer::kNumber, kNone, static_cast<std::int32_t>(op.number)});
      case Code::kFrame:
        return merge(op.result, {Pointer::kInFrame, op.result});
      case Code::kMove:
      case Code::kConvert:
        return merge(op.result, pointers_[op.inputs[0]]);
      case Code::kAdd:
      case Code::kOr:
        return merge(op.result, sum(op));
      case Code::kEqual:
      case Code::kLess:
        return merge(op.result, {Pointer::kElsewhere});
      case Code::kLoad:
        return merge(op.result, loaded(op));
      case Code::kStore:
        if (is_promoted(op)) {
          const Id cell = register_of(cell_of(op));
          return merge(cell, pointers_[op.inputs[1]]);
        }
        if (lose(pointers_[op.inputs[1]]) && !may_be_on_stack(op) && op.bits == 64 &&
            pointers_[op.inputs[1]].kind == Pointer::kInFrame) {
          raise(published_);
        }
        return;
      default:
        return merge(op.result, mix(op.inputs));
    }
  }

  void rewrite(Id id, std::vector<Id>& ops) {
    Op& op = program_.ops[id];
    ops.push_back(id);
    const bool is_plain = op.code == Code::kLoad || op.code == Code::kStore;
    if (is_plain && is_promoted(op)) return rewrite_promoted(op);
    if (op.code != Code::kCall && !(is_plain && may_be_on_stack(op))) return;
    Op update{.code = Code::kOther, .block = op.block, .result = rest_, .inputs = op.inputs};
    update.inputs.push_back(rest_);
    const bool writes = op.code != Code::kLoad;
    op.inputs.push_back(rest_);
    op.may_be_stack = true;
    if (op.code == Code::kCall || op.space == Space::kLocal ||
        pointers_[op.inputs[0]].kind == Pointer::kInFrame) {
      op.code = Code::kOther;
    }
    if (writes) ops.push_back(program_.add(std::move(update)));
  }

  void rewrite_promoted(Op& op) {
    if (op.code == Code::kStore) {
      op = {.code = Code::kMove,
            .block = op.block,
            .result = register_of(cell_of(op)),
            .inputs = {op.inputs[1]}};
      return;
    }
    auto [cells, whole] = cells_under(op);
    op.code = !whole ? Code::kOther : op.bits < 32 ? Code::kConvert : Code::kMove;
    op.number = 32;
    op.inputs = cells.empty() ? std::vector<Id>{rest_} : std::move(cells);
  }

  Program& program_;
  const Graph& graph_;
  std::vector<Pointer> pointers_;  // by register
  std::vector<bool> lost_;         // by a frame's register
  std::map<Cell, Id> cells_;
  bool published_ = false;  // an address on the stack has been stored outside it
  bool changed_ = false;
  Id rest_ = kNone;  // stands for every frame that is lost
};

}  // namespace

void promote_stack(Program& program, const Graph& graph, Budget& budget) {
  StackPromoter(program, graph).run(budget);
}

}  // namespace gpushim::ptx::divergence
