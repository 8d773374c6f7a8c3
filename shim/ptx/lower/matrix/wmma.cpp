// wmma as plain accesses and as mma, whose replacements then do the arithmetic.
#include <algorithm>
#include <span>

#include "ptx/lower/matrix/rewrites.hpp"
#include "ptx/lower/matrix/sums.hpp"
#include "ptx/lower/matrix/wmma_layout.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::matrix {
namespace {

constexpr std::string_view kShapes = "m16n16k16|m8n32k16|m32n8k16|m16n16k8|m8n8k4|m8n8k32|m8n8k128";
constexpr std::size_t kF16Registers = 8;  // of A and of B in every shape, so some are repeats

// Asks of the shape that is read, since damaged text may name two.
bool has_known_shape(const Instruction& in) {
  const auto [m, n, k] = shape_of(in);
  return one_of(fmt::format("m{}n{}k{}", m, n, k), kShapes);
}

// Loads or stores a lane's elements of a matrix in memory.
class Access {
 public:
  Access(const Instruction& in, const Layout& layout, Emitter& out)
      : out_(out),
        loads_(in.has("load")),
        space_(in.has("shared*") ? ".shared" : in.dotted("global")),
        address_bits_(in.has("shared*") ? 32 : 64),
        bits_(element_bits(in.type())),
        contiguous_(layout.lines_are_rows == in.has("row")),
        origin_(out.address(out.operand(loads_ ? 1 : 0), address_bits_)),
        pitch_(scratch()) {
    const std::string usual_stride = fmt::to_string(in.has("row") ? layout.width : layout.height);
    out.emit("mov.u32 #r_lane, %laneid;\nmov.u32 #r_line, 0;\nmov.u32 #r_position, 0;");
    for (const auto& [first, count, step] : layout.lanes) {
      if (count == 0) continue;
      out.emit(
          "bfe.u32 #r_steps, #r_lane, $first, $count;\nmad.lo.u32 $sum, #r_steps, $step, $sum;",
          {{"first", first},
           {"count", count},
           {"sum", step.line != 0 ? "#r_line" : "#r_position"},
           {"step", step.line + step.position}});
    }
    out.emit(R"(
      mov.b32 #r_stride, $stride;
      cvt.s$size.s32 $pitch, #r_stride;
      $scale.s$size $pitch, $pitch, $factor;
      cvt.u$size.u32 $offset, $across;
      mad.lo.s$size $origin, $offset, $pitch, $origin;
      mul.lo.u32 #r_bytes, $along, $bits;
      shr.u32 #r_bytes, #r_bytes, 3;
      cvt.u$size.u32 $offset, #r_bytes;
      add.s$size $origin, $origin, $offset;)",
             {{"stride", in.operands.size() > 2 ? in.operands[2] : usual_stride},
              {"size", address_bits_},
              {"pitch", pitch_},
              {"scale", bits_ >= 8 ? "mul.lo" : "shr"},
              {"factor", bits_ >= 8   ? bits_ / 8
                         : bits_ == 4 ? 1
                                      : 3},
              {"offset", scratch()},
              {"across", contiguous_ ? "#r_line" : "#r_position"},
              {"along", contiguous_ ? "#r_position" : "#r_line"},
              {"bits", bits_},
              {"origin", origin_}});
  }

  // Moves the register that starts at `position` of `line`, counted from the lane's own origin.
  void move(const std::string& value, int line, int position) {
    if (contiguous_ || bits_ >= 32) return transfer(std::max(bits_, 32), value, line, position);
    if (bits_ < 8) return out_.refuse(kUnknownForm);
    for (int i = 0; i < 32 / bits_; ++i) {
      const std::initializer_list<Binding> field = {
          {"value", value}, {"bit", i * bits_}, {"bits", bits_}};
      if (!loads_) out_.emit("shr.b32 #r_element, $value, $bit;", field);
      transfer(bits_, "#r_element", line, position + i);
      if (!loads_) continue;
      out_.emit(i == 0 ? "mov.b32 $value, #r_element;"
                       : "bfi.b32 $value, #r_element, $value, $bit, $bits;",
                field);
    }
  }

 private:
  std::string scratch() { return out_.fresh(address_bits_ == 64 ? 'd' : 'r'); }

  void transfer(int bits, const std::string& value, int line, int position) {
    const std::string start = scratch();
    out_.emit({fmt::format("mad.lo.s{}", address_bits_),
               {start, pitch_, fmt::to_string(contiguous_ ? line : position), origin_}});
    const std::string at =
        fmt::format("[{}+{}]", start, (contiguous_ ? position : line) * bits_ / 8);
    out_.emit(loads_ ? Instruction{fmt::format("ld{}.b{}", space_, bits), {value, at}}
                     : Instruction{fmt::format("st{}.b{}", space_, bits), {at, value}});
  }

  Emitter& out_;
  bool loads_;
  std::string space_;
  int address_bits_, bits_;
  bool contiguous_;  // whether a line is so in memory
  std::string origin_, pitch_;
};

Fragment part_of(const Fragment& whole, int index, int size) {
  return {whole.begin() + index * size, whole.begin() + (index + 1) * size};
}

void move_wmma_fragment(const Instruction& in, Emitter& out) {
  const int bits = element_bits(in.type());
  const bool is_factor = in.has("a|b");
  if (!has_known_shape(in) || bits == 0 || (!is_factor && bits < 16))
    return out.refuse(kUnknownForm);
  const Grid grid(in, out.dialect().layout_sm());
  const Layout layout = is_factor ? factor_layout(grid, in.has("a"), bits, in.has("row"))
                                  : accumulator_layout(grid, bits);
  const std::size_t distinct = layout.registers.size();
  const Fragment values = out.elements(out.operand(in.has("load") ? 0 : 1),
                                       is_factor && in.has("f16") ? kF16Registers : distinct);
  // The original is one step of the whole warp, and programs pass data between lanes through it.
  out.emit("bar.warp.sync -1;");
  Access access(in, layout, out);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i >= distinct) {
      out.emit({"mov.b32", {values[i], values[i % distinct]}});
      continue;
    }
    access.move(values[i], layout.registers[i].line, layout.registers[i].position);
  }
  out.emit("bar.warp.sync -1;");
}

// `types` are those of D, A, B and C.
void multiply_in_quad_pairs(const Instruction& in, std::span<const std::string_view> types,
                            Emitter& out) {
  constexpr int kSteps = 4;
  const auto registers_of = [](std::string_view type) { return type == "f16" ? 4 : 8; };
  const Fragment d = out.elements(out.operand(0), registers_of(types[0]));
  const Fragment a = out.elements(out.operand(1), kF16Registers);
  const Fragment b = out.elements(out.operand(2), kF16Registers);
  Fragment c = out.elements(out.operand(3), registers_of(types[3]));
  std::string orders;
  for (const std::string_view modifier : in.modifiers()) {
    if (one_of(modifier, "row|col")) orders += fmt::format(".{}", modifier);
  }
  const std::string_view sum_type = types[0] == types[3] ? types[0] : "f32";
  Fragment sums(registers_of(sum_type));
  for (std::string& sum : sums) sum = out.fresh('r');
  for (int step = 0; step < kSteps; ++step, c = sums) {
    out.emit({fmt::format("mma.sync.aligned.m8n8k4{}.{}.f16.f16.{}", orders, sum_type,
                          step == 0 ? types[3] : sum_type),
              {braced(sums), braced(part_of(a, step, 2)), braced(part_of(b, step, 2)), braced(c)}});
  }
  if (sum_type != types[0]) {
    pack_f16(d, sums, out);
    begin_exchange(out);
    sums = in_other_quad_pair_layout(d, out);
  }
  for (std::size_t i = 0; i < d.size(); ++i) out.emit({"mov.b32", {d[i], sums[i]}});
}

std::vector<Fragment> parts_of(const Fragment& whole, int count) {
  std::vector<Fragment> parts(count);
  for (int i = 0; i < count; ++i)
    parts[i] = part_of(whole, i, static_cast<int>(whole.size()) / count);
  return parts;
}

// An mma for each of `a` with each of `b`.
void multiply_tiles(const std::string& opcode, const std::vector<Fragment>& d,
                    const std::vector<Fragment>& a, const std::vector<Fragment>& b,
                    const std::vector<Fragment>& c, Emitter& out) {
  const auto mma = [&](std::size_t tile) {
    return Instruction{
        opcode,
        {braced(d[tile]), braced(a[tile / b.size()]), braced(b[tile % b.size()]), braced(c[tile])}};
  };
  const Instruction first = mma(0);
  const std::optional<Product> form = read_grid_member(first, out);
  if (!form) {
    for (std::size_t tile = 0; tile < d.size(); ++tile) out.emit(mma(tile));
    return;
  }
  Factors factors;
  for (const Fragment& part : a) factors.a.push_back({copied(part, 32, out)});
  for (const Fragment& part : b) factors.b.push_back({copied(part, 32, out)});
  multiply_grid(*form, factors, c, d, out);
}

void multiply_wmma(const Instruction& in, Emitter& out) {
  std::vector<std::string_view> types = in.types();
  if (types.size() == 2) types.insert(types.begin() + 1, 2, "f16");
  if (!has_known_shape(in) || types.size() != 4 || element_bits(types[1]) == 0) {
    return out.refuse(kUnknownForm);
  }
  if (in.has("satfinite") && types[0] != "s32") {
    return out.refuse("saturating floating-point products were removed in PTX 6.5");
  }
  const Grid grid(in, out.dialect().layout_sm());
  if (grid.quad_pairs) return multiply_in_quad_pairs(in, types, out);
  const int tiles = grid.rows * grid.columns;
  const auto factor = [&](bool is_a) {
    const std::size_t count =
        factor_layout(grid, is_a, element_bits(types[1]), is_a).registers.size();
    Fragment all =
        out.elements(out.operand(is_a ? 1 : 2), types[1] == "f16" ? kF16Registers : count);
    all.resize(count);
    return all;
  };
  const auto accumulator = [&](std::size_t operand) {
    return out.elements(out.operand(operand),
                        tiles * grid.halves * (types[operand] == "f16" ? 1 : 2));
  };
  const Fragment a = factor(!grid.transposed);
  const Fragment b = factor(grid.transposed);
  const Fragment d = accumulator(0);
  Fragment c = accumulator(3);

  // An mma has one type for both accumulators.
  const bool mixed = types[0] != types[3];
  const bool packs = mixed && types[0] == "f16";
  if (mixed) c = copied(c, 32, out);
  if (mixed && !packs) c = unpack_f16(c, out);
  const std::string_view sum_type = mixed ? "f32" : types[0];
  const std::string opcode =
      fmt::format("mma.sync.aligned.m{}n8k{}.row.col{}.{}.{}.{}.{}{}{}", 8 * grid.halves,
                  grid.shape.k, in.dotted("satfinite"), sum_type, types[1], types[2], sum_type,
                  in.dotted("rn|rz|rm|rp|and|xor"), in.dotted("popc"));
  multiply_tiles(opcode, parts_of(packs ? c : d, tiles), parts_of(a, grid.rows),
                 parts_of(b, grid.columns), parts_of(c, tiles), out);
  if (packs) pack_f16(d, c, out);
}

}  // namespace

void replace_wmma(const Instruction& in, Emitter& out) {
  if (in.has("mma")) return multiply_wmma(in, out);
  move_wmma_fragment(in, out);
}

}  // namespace gpushim::ptx::matrix
