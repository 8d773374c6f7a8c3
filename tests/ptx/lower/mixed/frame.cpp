#include "frame.hpp"

#include <algorithm>
#include <cstring>

#include "statements.hpp"

namespace gpushim::mixed {
namespace {

constexpr Pool kPools[] = {{"%p", "pred", 1, 4}, {"%h", "b16", 16, 8},  {"%r", "b32", 32, 24},
                           {"%f", "f32", 32, 4}, {"%d", "b64", 64, 16}, {"%fd", "f64", 64, 4}};

template <typename Write>
std::string for_each_register(Write write) {
  std::string text;
  for (const Pool& pool : kPools) {
    for (int i = 0; i < pool.count; ++i) text += write(fmt::format("{}{}", pool.stem, i));
  }
  return text + '\n';
}

// Needs %in and %out.
std::string set_up() {
  std::string text;
  for (const Pool& pool : kPools) {
    text += fmt::format(".reg .{} {}<{}>;", pool.type, pool.stem, pool.count);
  }
  text += R"(
.reg .pred %c, %q; .reg .b16 %th, %tg; .reg .b32 %t, %u, %n<4>, %group, %thread;
.reg .b32 %mine, %halfs, %barrier, %tile;
.reg .b64 %w, %values, %warp_values, %own, %either, %half, %common;
mov.u32 %thread, %tid.x; shr.u32 %u, %thread, 5;
mad.wide.u32 %values, %thread, 48, %in; mad.wide.u32 %warp_values, %u, 52, %in;
mad.wide.u32 %own, %thread, 64, %out; mad.wide.u32 %half, %thread, 2, %out;
add.u64 %half, %half, 5120; add.u64 %common, %out, 5376;
mov.u32 %t, slots; mad.lo.u32 %mine, %thread, 32, %t;
mov.u32 %t, halves; mad.lo.u32 %halfs, %thread, 2, %t;
mov.u32 %t, barriers; mad.lo.u32 %barrier, %thread, 8, %t;
mov.u32 %t, tiles; mad.lo.u32 %tile, %u, 1024, %t;
cvt.u64.u32 %w, %mine; cvta.shared.u64 %w, %w; cvta.global.u64 %either, %own;
rem.u32 %t, %thread, 3; setp.eq.u32 %q, %t, 0; @%q mov.u64 %either, %w;
)";
  std::size_t offset = 0;
  return text +
         for_each_register([&](const auto& name) { return load_register(name, offset += 8); });
}

}  // namespace

const Pool* pool_of(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_first_of("0123456789"));
  const Pool* found = std::ranges::find(kPools, stem, &Pool::stem);
  return found == std::end(kPools) ? nullptr : found;
}

std::string load_register(std::string_view name, std::size_t offset) {
  const Pool& pool = *pool_of(name);
  const std::string from = fmt::format(", [%values+{}];", offset);
  return pool.bits == 1 ? fmt::format("ld.global.s32 %t{}setp.lt.s32 {}, %t, 0;", from, name)
                        : fmt::format("ld.global.{} {}{}", pool.type, name, from);
}

std::string hash_register(std::string_view name) {
  const auto mix = [](std::string_view word) {
    return fmt::format("shf.l.wrap.b32 %sum, %sum, %sum, 7; mad.lo.u32 %sum, %sum, 16777619, {};",
                       word);
  };
  const Pool& pool = *pool_of(name);
  if (pool.type == "b32") return mix(name);
  if (pool.bits == 64) return fmt::format("mov.b64 {{%t,%u}}, {};{}{}", name, mix("%t"), mix("%u"));
  const char* take = pool.bits == 1    ? "selp.u32 %t, 1, 0, "
                     : pool.bits == 16 ? "cvt.u32.u16 %t, "
                                       : "mov.b32 %t, ";
  return fmt::format("{}{};{}", take, name, mix("%t"));
}

std::string function_start() {
  return R"(.version 8.8
.target sm_100a
.address_size 64
.shared .align 32 .b8 slots[2560];
.shared .align 4 .b8 halves[160];
.shared .align 8 .b8 barriers[640];
.shared .align 256 .b8 tiles[2048];
.func (.reg .b32 %sum) callee(.reg .b32 %hash, .reg .b32 %lanes, .reg .b64 %in, .reg .b64 %out)
{
.reg .b32 %m<4>; mov.b32 %m1, %lanes; mov.b32 %sum, %hash;
)" + set_up();
}

std::string call(std::string_view mask) {
  return fmt::format("call (%sum), callee, (%sum, {}, %in, %out);", mask);
}

std::string kernel_start() {
  return fmt::format(R"(.visible .entry run(.param .u64 in, .param .u64 out)
{{
.reg .b32 %m<4>, %sum; .reg .b64 %in, %out;
activemask.b32 %m0; mov.b32 %sum, 1;
ld.param.u64 %in, [in]; cvta.to.global.u64 %in, %in;
ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out;
{}
st.shared.v2.u64 [%mine], {{%d0,%d1}}; st.shared.v2.u64 [%mine+16], {{%d2,%d3}};
st.global.v2.u64 [%own], {{%d4,%d5}}; st.global.v2.u64 [%own+16], {{%d6,%d7}};
st.shared.b16 [%halfs], %h0; st.global.b16 [%half], %h1;
bar.sync 0;)",
                     set_up());
}

std::string kernel_end(int idle_products) {
  std::string text = fmt::format("finish:\n{}st.global.u32 [%own+32], %sum;\nret;\n",
                                 for_each_register(hash_register));
  for (int i = 0; i < idle_products; ++i) {
    text += "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0,%r1}, {%r2,%r3}, {%r4}, ";
    text += "{%r0,%r1};\n";
  }
  return text + '}';
}

cases::Bytes random_input(cases::Random& random) {
  // Zeros, subnormals, ones, the largest numbers, infinities and NaN, as f16 or as bf16 and f32.
  constexpr std::uint16_t kEdges[] = {0,      0,      0x8000, 1,      0x3c00, 0x3f80, 0x7bff,
                                      0x7f7f, 0x7c00, 0xfc00, 0x7f80, 0xff80, 0x7e01, 0xffff};
  cases::Bytes input(kTame + std::size(kTameTypes) * kTameBytes);
  for (std::size_t at = 0; at < kTame; at += 2) {
    const std::uint64_t bits = random();
    auto half = static_cast<std::uint16_t>(bits >> 32);
    if (bits % 8 == 0) half = kEdges[half % std::size(kEdges)];
    // Near 1 in all three formats, so that sums and narrow conversions have something to round.
    if (bits % 8 > 3) half = (half & 0x8000) + 0x3c00 + half % 0x800;
    std::memcpy(&input[at], &half, sizeof half);
  }
  for (std::size_t at = kTame; at < input.size(); at += 8) {
    const TameType& type = kTameTypes[(at - kTame) / kTameBytes];
    const std::uint64_t bits = (random() & type.keep) | type.set;
    std::memcpy(&input[at], &bits, sizeof bits);
  }
  return input;
}

}  // namespace gpushim::mixed
