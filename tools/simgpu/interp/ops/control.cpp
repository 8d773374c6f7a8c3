#include <algorithm>

#include "base/text.hpp"
#include "interp/function.hpp"
#include "interp/ops/rules.hpp"
#include "interp/ops/system_calls.hpp"

namespace simgpu::interp {
namespace {

// Calls visit(value, lanes) for each value that `operand` has among the active lanes.
template <typename Visit>
void for_each_value(Warp& warp, const Operand& operand, unsigned width, const Visit& visit) {
  const Lanes values = warp.in(operand);
  for (Mask rest = warp.active(); rest != 0;) {
    const u64 value = values[first_lane(rest)] & ones(width);
    const Mask same = lanes_with(values, value, width) & rest;
    rest &= ~same;
    visit(value, same);
  }
}

void branch(Decoder& d) {
  d.take("uni");
  const u32 target = d.label(d.next().name);
  d.instruction().targets = {target};
  d.instruction().falls_through = false;
  d.emit([=](Warp& warp) { warp.jump(warp.active(), target); });
}

void branch_by_index(Decoder& d) {
  d.require("idx");
  d.take("uni");
  const Operand index = d.source();
  const std::vector<u32> targets = d.branch_targets(d.next().name);
  d.instruction().targets = targets;
  d.instruction().falls_through = false;
  d.emit([=](Warp& warp) {
    for_each_value(warp, index, 32, [&](u64 value, Mask lanes) {
      if (value >= targets.size()) {
        warp.fault(Fault::Kind::kIllegalInstruction, first_lane(lanes),
                   fmt::format("there is no target number {}", value));
      }
      warp.jump(lanes, targets[value]);
    });
  });
}

std::vector<Place> take_places(Decoder& d) {
  std::vector<Place> places;
  if (d.operands_left() == 0 || d.peek().kind != Term::Kind::kList) return places;
  for (const Term& term : d.next().parts) {
    if (term.kind == Term::Kind::kLiteral) {
      const bool is_double = term.literal.kind == Literal::Kind::kFloat64;
      places.push_back({d.constant(term.literal.bits), 0, 8, is_double ? *find_type("f64") : kB64});
    } else {
      places.push_back(term.name == "_" ? Place{Operand{}} : place_of(d.meaning(term)));
    }
  }
  return places;
}

void call(Decoder& d) {
  d.take("uni");
  const std::vector<Place> results = take_places(d);
  const Declaration* pointer = d.meaning(d.peek()).declaration;
  const unsigned width = pointer ? pointer->type.width : 64;
  const Operand callee = d.source(kB64);
  const std::vector<Place> arguments = take_places(d);
  // The prototype or list of an indirect call. The callee's own parameters are checked instead.
  if (!callee.constant) d.next();
  d.instruction().calls = true;
  d.emit([=](Warp& warp) {
    for_each_value(warp, callee, width, [&](u64 address, Mask lanes) {
      const Function* function = warp.grid.image.function_at(address);
      if (!function || function->is_kernel) {
        warp.fault(Fault::Kind::kIllegalAddress, first_lane(lanes),
                   fmt::format("there is no function at {}", gpushim::hex(address)));
      }
      if (!function->defined) return system_call(warp, lanes, function->name, arguments, results);
      warp.call(lanes, code_of(warp.grid.image, *function), arguments, results);
    });
  });
}

void leave(Decoder& d) {
  d.instruction().falls_through = false;
  if (d.opcode() == "exit") return d.emit([](Warp& warp) { warp.exit(warp.active()); });
  d.take("uni");
  d.emit([](Warp& warp) { warp.return_from_call(); });
}

void trap(Decoder& d) {
  d.instruction().falls_through = false;
  d.emit([](Warp& warp) {
    warp.fault(Fault::Kind::kTrap, first_lane(warp.active()), "the kernel trapped");
  });
}

void allocate_on_stack(Decoder& d) {
  const Type type = d.type("u32 u64");
  const Operand result = d.destination();
  const bool saves = d.opcode() == "stacksave";
  const Operand size = saves ? d.constant(0) : d.source(type);
  const u64 alignment = saves ? 1 : std::max<u64>(d.operands_left() > 0 ? d.immediate() : 0, 8);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      const u64 begin = align_up(kLocalBase + warp.stacks[lane].size(), alignment);
      warp.resize_stack(
          lane, begin - kLocalBase + std::min(type.extended(warp.in(size)[lane]), ones(32)));
      warp.out(result)[lane] = begin;
    }
  });
}

void restore_stack(Decoder& d) {
  const Type type = d.type("u32 u64");
  const Operand saved = d.source(type);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      const u64 size = type.extended(warp.in(saved)[lane]) - kLocalBase;
      if (size < warp.frame().local_offset + warp.frame().code->local_bytes) {
        warp.fault(Fault::Kind::kIllegalAddress, lane, "this is no saved stack pointer");
      }
      warp.resize_stack(lane, size);
    }
  });
}

void sleep(Decoder& d) {
  d.require("u32");
  const Operand nanoseconds = d.source();
  d.emit([=](Warp& warp) {
    warp.grid.clock += static_cast<u32>(warp.in(nanoseconds)[first_lane(warp.active())]);
  });
}

// Launches never overlap, so the grid before this one has always finished.
void grid_dependency(Decoder& d) {
  d.require("launch_dependents wait");
  d.emit_nothing();
}

// Neither performance counters nor a budget of registers exist here.
void tune(Decoder& d) {
  if (d.opcode() == "pmevent") {
    d.take("mask");
  } else {
    for (const std::string_view modifier : {"inc dec", "sync", "aligned", "u32"})
      d.require(modifier);
  }
  d.immediate();
  d.emit_nothing();
}

constexpr Rule kControlRules[] = {{"bra", branch},
                                  {"brx", branch_by_index},
                                  {"call", call},
                                  {"ret exit", leave},
                                  {"trap brkpt", trap},
                                  {"alloca stacksave", allocate_on_stack},
                                  {"stackrestore", restore_stack},
                                  {"nanosleep", sleep},
                                  {"griddepcontrol", grid_dependency},
                                  {"pmevent setmaxnreg", tune}};

}  // namespace

Rules control_rules() { return kControlRules; }

}  // namespace simgpu::interp
