#include "scenario.hpp"

#include <algorithm>
#include <cstring>

namespace gpushim::cases {
namespace {

constexpr std::size_t kSpareBytes = 128;
static_assert(sizeof(Block) % kSpareBytes == 0);

struct Part {
  std::string_view name;
  std::size_t offset;
  int element_bytes;
};
constexpr Part kParts[] = {{"memory word ", offsetof(Thread, memory), 4},
                           {"source word ", offsetof(Thread, source), 4},
                           {"%d", offsetof(Thread, d), 8},
                           {"%r", offsetof(Thread, r), 4},
                           {"%h", offsetof(Thread, h), 2},
                           {"%p", offsetof(Thread, p), 4}};

std::string move_registers(bool load) {
  const std::tuple<std::string_view, std::string_view, std::size_t> groups[] = {
      {"v2.b64", "{%d0,%d1}", offsetof(Thread, d)},
      {"v2.b64", "{%d2,%d3}", offsetof(Thread, d) + 16},
      {"v4.b32", "{%r0,%r1,%r2,%r3}", offsetof(Thread, r)},
      {"v4.b32", "{%r4,%r5,%r6,%r7}", offsetof(Thread, r) + 16},
      {"v4.b16", "{%h0,%h1,%h2,%h3}", offsetof(Thread, h)},
      {"v4.b16", "{%h4,%h5,%h6,%h7}", offsetof(Thread, h) + 8},
      {"v4.b32", "{%t0,%t1,%t2,%t3}", offsetof(Thread, p)}};
  std::string moves, predicates;
  for (const auto& [type, names, offset] : groups) {
    moves += load ? fmt::format("ld.global.{} {}, [%from+{}];\n", type, names, offset)
                  : fmt::format("st.global.{} [%to+{}], {};\n", type, offset, names);
  }
  for (int i = 0; i < 4; ++i) {
    predicates += load ? fmt::format("setp.ne.b32 %p{}, %t{}, 0;\n", i, i)
                       : fmt::format("selp.b32 %t{}, 1, 0, %p{};\n", i, i);
  }
  return load ? moves + predicates : predicates + moves;
}

std::string copy(std::string_view label, std::string_view from, std::string_view to, int bytes) {
  const auto space = [](std::string_view base) { return base == "%own" ? "shared" : "global"; };
  return fmt::format(
      "mov.u64 %offset, 0;\n"
      "{}:\n"
      "add.u64 %wide, {}, %offset; ld.{}.v4.b32 {{%t0,%t1,%t2,%t3}}, [%wide];\n"
      "add.u64 %wide, {}, %offset; st.{}.v4.b32 [%wide], {{%t0,%t1,%t2,%t3}};\n"
      "add.u64 %offset, %offset, 16; setp.lt.u64 %flag, %offset, {}; @%flag bra {};\n",
      label, from, space(from), to, space(to), bytes, label);
}

std::string body_of(const Scenario& scenario) {
  std::string body = fmt::format(
      ".reg .pred %p<4>, %flag; .reg .b16 %h<8>; .reg .b32 %r<8>, %t<4>, %word, %own32;\n"
      ".reg .b64 %d<4>, %from, %to, %offset, %wide, %base, %own, %generic, %source, %spare;\n"
      "{}mov.u64 %base, {};\n"
      "mul.wide.u32 %offset, %thread, {};\n"
      "add.u64 %from, %in, %offset; add.u64 %to, %out, %offset; add.u64 %own, %base, %offset;\n"
      "add.u64 %source, %from, {}; add.u64 %spare, %out, {};\n"
      "cvt.u32.u64 %own32, %own; cvta.{}.u64 %generic, %own;\n"
      "{}",
      scenario.shared ? fmt::format(".shared .align 32 .b8 tile[{}];\n", sizeof(Block)) : "",
      scenario.shared ? "tile" : "%out", sizeof(Thread), offsetof(Thread, source), sizeof(Block),
      scenario.shared ? "shared" : "global", copy("start", "%from", "%to", sizeof(Thread)));
  if (scenario.shared) body += copy("fill", "%from", "%own", sizeof(Slot));
  body += fmt::format("{}bar.sync 0;\n{}\n", move_registers(true), scenario.text);
  if (scenario.shared)
    body += fmt::format("bar.sync 0;\n{}", copy("drain", "%own", "%to", sizeof(Slot)));
  return body + move_registers(false);
}

std::string difference(const Block& found, const Block& expected) {
  for (unsigned t = 0; t < kThreads; ++t) {
    const auto* left = reinterpret_cast<const std::uint8_t*>(&found[t]);
    const auto* right = reinterpret_cast<const std::uint8_t*>(&expected[t]);
    const std::size_t at = std::mismatch(left, left + sizeof(Thread), right).first - left;
    if (at == sizeof(Thread)) continue;
    const Part& part = std::ranges::upper_bound(kParts, at, {}, &Part::offset)[-1];
    const std::size_t index = (at - part.offset) / part.element_bytes;
    const auto value = [&](const std::uint8_t* bytes) {
      u64 bits = 0;
      std::memcpy(&bits, bytes + part.offset + index * part.element_bytes, part.element_bytes);
      return hex(bits);
    };
    return fmt::format("thread {} has {} in {}{}, not {}", t, value(left), part.name, index,
                       value(right));
  }
  return {};
}

Case case_of(const Scenario& scenario) {
  Case result = kernel_case(scenario.name, scenario.target, body_of(scenario));
  Random random = seeded_by(scenario.name);
  Block block;
  auto* bytes = reinterpret_cast<std::uint8_t*>(block.data());
  std::generate_n(bytes, sizeof block, std::ref(random));
  for (Thread& thread : block) {
    for (std::uint32_t& predicate : thread.p) predicate %= 2;
  }
  if (scenario.prepare) scenario.prepare(block);
  result.input.assign(bytes, bytes + sizeof block);
  result.output_size = sizeof block + kSpareBytes;

  scenario.model(block);
  result.check = [block, normalise = scenario.normalise](std::span<const std::uint8_t> output) {
    Block found;
    std::memcpy(found.data(), output.data(), sizeof found);
    if (normalise) normalise(found);
    return difference(found, block);
  };
  return result;
}

}  // namespace

u64 Slot::read(int offset, int bits) const {
  u64 value = 0;
  std::memcpy(&value, &bytes.at(offset), bits / 8);
  return value;
}

void Slot::write(int offset, int bits, u64 value) {
  std::memcpy(&bytes.at(offset), &value, bits / 8);
}

u64 Thread::get(int bits, int index) const {
  return bits == 64 ? d.at(index) : bits == 32 ? r.at(index) : h.at(index);
}

void Thread::set(int bits, int index, u64 value) {
  if (bits == 64) d.at(index) = value;
  if (bits == 32) r.at(index) = value;
  if (bits == 16) h.at(index) = value;
}

std::string register_names(int bits, const std::vector<int>& indexes) {
  const std::string_view prefix = bits == 64 ? "%d" : bits == 32 ? "%r" : "%h";
  std::vector<std::string> names;
  names.reserve(indexes.size());
  for (const int index : indexes)
    names.push_back(index < 0 ? "_" : fmt::format("{}{}", prefix, index));
  return names.size() == 1 ? names[0] : fmt::format("{{{}}}", join(names, ","));
}

Recipe recipe_of(const Scenario& scenario) {
  return {scenario.name, [scenario] { return case_of(scenario); }, scenario.lowest_sm};
}

Change each_thread(const std::function<void(Thread&)>& change) {
  return [change](Block& block) { std::ranges::for_each(block, change); };
}

std::vector<Scenario> in_each_space(std::string_view target, const Opcode& opcode) {
  const Scenario global{opcode.text(), std::string(target)};
  Scenario shared = global;
  shared.shared = true;
  if (!opcode.which("shared shared::cta").empty()) return {shared};
  const bool global_only = !opcode.which("global mmio L2::cache_hint v8 v4").empty() ||
                           (opcode.has("v2") && !opcode.which("atom red").empty());
  if (global_only) return {global};
  shared.name += " on shared memory";
  return {global, shared};
}

std::string own_address(const Opcode& opcode) {
  if (opcode.has("shared")) return "%own32";
  return opcode.which("global shared::cta").empty() ? "%generic" : "%own";
}

}  // namespace gpushim::cases
