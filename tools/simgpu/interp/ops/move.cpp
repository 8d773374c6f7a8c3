#include "interp/ops/rules.hpp"
#include "interp/specials.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kSpaces =
    "global shared shared::cta shared::cluster local const param param::entry";

// d = a + shift, where a may be a variable and then stands for its address.
void emit_copy(Decoder& d, const Type& type, u64 shift) {
  const Operand result = d.destination();
  const Term& term = d.next();
  const bool braced = term.kind == Term::Kind::kVector && term.parts.size() == 1;
  const Operand source = d.source(braced ? term.parts[0] : term, type);
  shift += source.negated;  // adding one flips a predicate
  d.emit([=](Warp& warp) { warp.compute(result, [shift](u64 a) { return a + shift; }, source); });
}

// Moves the same bits between two lists of operands, whose elements may differ in width.
void emit_regroup(Decoder& d, const std::vector<Operand>& to, const std::vector<Operand>& from,
                  unsigned bits) {
  const unsigned to_width = bits / to.size();
  const unsigned from_width = bits / from.size();
  d.emit([=](Warp& warp) {
    std::array<Lanes, 8> words;
    for (unsigned i = 0, at = 0; i < from.size(); ++i, at += from_width) {
      const auto shifted = [mask = ones(from_width), shift = at % 64](u64 a) {
        return (a & mask) << shift;
      };
      Lanes& word = words[at / 64];
      if (at % 64 == 0) {
        map_lanes(warp.active(), word, shifted, warp.in(from[i]));
      } else {
        map_lanes(
            warp.active(), word, [=](u64 a, u64 below) { return shifted(a) | below; },
            warp.in(from[i]), word);
      }
    }
    for (unsigned i = 0, at = 0; i < to.size(); ++i, at += to_width) {
      map_lanes(
          warp.active(), warp.out(to[i]),
          [mask = ones(to_width), shift = at % 64](u64 word) { return word >> shift & mask; },
          words[at / 64]);
    }
  });
}

void move(Decoder& d) {
  const unsigned vector = d.vector_size();
  const Type type = d.type("pred b16 b32 b64 b128 u16 u32 u64 s16 s32 s64 f32 f64");
  d.check(vector == 1 || type.width <= 64, "the vector is too long");
  if (const Special* special = find_special(d.peek(1).name); special && special->changes) {
    const Operand result = d.destination();
    d.next();
    return d.emit([=](Warp& warp) {
      for (const unsigned lane : warp.lanes())
        warp.out(result)[lane] = special->read(warp, lane, 0);
    });
  }
  const auto pieces = [&](const Term& term) -> unsigned {
    if (vector > 1) return vector;
    if (term.kind == Term::Kind::kVector) return term.parts.size();
    if (term.kind != Term::Kind::kName || !term.selector.empty() || term.name == "_" ||
        find_special(term.name))
      return 1;
    const Meaning& meaning = d.meaning(term);
    return meaning.space == Space::kRegister ? meaning.declaration->vector : 1;
  };
  const unsigned to_count = pieces(d.peek(0));
  const unsigned from_count = pieces(d.peek(1));
  const unsigned bits = type.width * vector;
  if (from_count == 1 && to_count == 1 && bits <= 64 && d.peek().kind != Term::Kind::kVector)
    return emit_copy(d, type, 0);
  const auto piece = [&](unsigned count) {
    d.check(std::has_single_bit(count) && bits / count >= 8, "the vector does not fit the type");
    return count == vector ? type : Type{Type::Kind::kBits, bits / count};
  };
  const std::vector<Operand> to = d.destinations(piece(to_count), to_count);
  emit_regroup(d, to, d.sources(piece(from_count), from_count), bits);
}

void convert_address(Decoder& d) {
  const bool from_generic = d.take("to");
  Space space = d.space(kSpaces);
  d.check(space != Space::kGeneric, "it needs a state space");
  const Type type = d.type("u64");
  if (space == Space::kConst && !from_generic) {
    const Operand result = d.destination();
    const Operand address = d.source(type);
    return d.emit([=](Warp& warp) {
      for (const unsigned lane : warp.lanes())
        warp.out(result)[lane] = warp.grid.image.widen_constant(warp.in(address)[lane]);
    });
  }
  if (space == Space::kParam && !d.peek(1).name.empty() && d.meaning(d.peek(1)).frame_offset)
    space = Space::kLocal;
  emit_copy(d, type, from_generic ? -window_of(space) : window_of(space));
}

void is_in_space(Decoder& d) {
  const Space space = d.space(kSpaces);
  d.check(space != Space::kGeneric, "it needs a state space");
  const Operand result = d.destination();
  const Operand pointer = d.source(kB64);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      const u64 address = warp.in(pointer)[lane];
      const Space actual = warp.grid.image.is_constant(address) ? Space::kConst : space_of(address);
      // The window of kernel parameters lies within the global one.
      warp.out(result)[lane] =
          actual == space || (actual == Space::kParam && space == Space::kGlobal);
    }
  });
}

constexpr Rule kMoveRules[] = {{"mov", move}, {"cvta", convert_address}, {"isspacep", is_in_space}};

}  // namespace

Rules move_rules() { return kMoveRules; }

}  // namespace simgpu::interp
