#include "ptx/lower/matrix/product.hpp"

#include <utility>

#include "ptx/words.hpp"

namespace gpushim::ptx::matrix {

int element_bits(std::string_view type) {
  constexpr std::pair<std::string_view, int> kWidths[] = {{"f64", 64},      {"f32|tf32|s32", 32},
                                                          {"f16|bf16", 16}, {"s8|u8|e4m3|e5m2", 8},
                                                          {"s4|u4", 4},     {"b1", 1}};
  for (const auto& [types, bits] : kWidths) {
    if (one_of(type, types)) return bits;
  }
  return 0;
}

Shape shape_of(const Instruction& in) {
  const std::string_view word = in.find("m8n*|m16n*|m32n*");
  const std::size_t n = word.find('n');
  const std::size_t k = word.find('k');
  if (k == std::string_view::npos) return {};
  const auto number = [&](std::size_t letter, std::size_t end) -> int {
    return parse_number<unsigned short>(word.substr(letter + 1, end - letter - 1)).value_or(0);
  };
  return {number(0, n), number(n, k), number(k, word.size())};
}

Fragment copied(const Fragment& values, int bits, Emitter& out) {
  Fragment copies;
  for (const std::string& value : values) {
    copies.push_back(out.fresh(bits == 64 ? 'd' : 'r'));
    out.emit({fmt::format("mov.b{}", bits), {copies.back(), value}});
  }
  return copies;
}

Fragment unpack_f16(const Fragment& pairs, Emitter& out) {
  Fragment values;
  for (const std::string& pair : pairs) {
    const std::string low = out.fresh('r');
    const std::string high = out.fresh('r');
    out.emit(R"(
      mov.b32 {#h_low,#h_high}, $pair;
      cvt.f32.f16 $low, #h_low;
      cvt.f32.f16 $high, #h_high;)",
             {{"pair", pair}, {"low", low}, {"high", high}});
    values.insert(values.end(), {low, high});
  }
  return values;
}

void pack_f16(const Fragment& pairs, const Fragment& values, Emitter& out) {
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    out.emit(R"(
      cvt.rn.f16.f32 #h_low, $low;
      cvt.rn.f16.f32 #h_high, $high;
      mov.b32 $pair, {#h_low,#h_high};)",
             {{"pair", pairs[i]}, {"low", values[2 * i]}, {"high", values[2 * i + 1]}});
  }
}

void begin_exchange(Emitter& out) {
  // Otherwise ptxas gives each shuffle a second path for a divided warp, and takes far longer.
  if (out.sm() >= 70) out.emit("bar.warp.sync -1;");
  out.emit("mov.u32 #r_lane, %laneid;");
}

std::string from_lane(std::string_view value, std::string_view lane, Emitter& out) {
  std::string result = out.fresh('r');
  out.emit("shfl.sync.idx.b32 $result, $value, $lane, 31, -1;",
           {{"result", result}, {"value", value}, {"lane", lane}});
  return result;
}

void swap_between_lanes(std::string& first, std::string& second, int bit, Emitter& out) {
  const std::string old_first = std::exchange(first, out.fresh('r'));
  const std::string old_second = std::exchange(second, out.fresh('r'));
  out.emit(R"(
    and.b32 #r_is_second, #r_lane, $bit;
    setp.ne.u32 #p_is_second, #r_is_second, 0;
    selp.b32 #r_passed, $old_first, $old_second, #p_is_second;
    shfl.sync.bfly.b32 #r_passed, #r_passed, $bit, 31, -1;
    selp.b32 $first, #r_passed, $old_first, #p_is_second;
    selp.b32 $second, $old_second, #r_passed, #p_is_second;)",
           {{"bit", bit},
            {"first", first},
            {"second", second},
            {"old_first", old_first},
            {"old_second", old_second}});
}

}  // namespace gpushim::ptx::matrix
