#include "simulation.hpp"

#include <set>

#include "ptx/header.hpp"
#include "ptx/support.hpp"
#include "simgpu/interp/device.hpp"

namespace gpushim::cases {
namespace {

struct Machine {
  ptx::Target target;
  // What this driver's PTX cannot express on this GPU.
  std::vector<std::string_view> too_new = {};
};

const Machine kMachines[] = {
    {{50, {8, 8}}},
    {{53, {8, 8}}},
    {{60, {8, 8}}},
    {{61, {8, 8}}},
    {{70, {8, 8}}},
    {{72, {8, 8}}},
    {{75, {8, 8}}},
    {{80, {8, 8}}},
    {{86, {8, 8}}},
    {{89, {8, 8}}},
    {{90, {8, 8}}},
    {{100, {8, 6}}},
    {{120, {8, 8}}},
    {{60, {6, 3}}, {"alias"}},
    {{75, {6, 3}}, {"alias"}},
    {{80, {7, 0}}, {"alias", "parity"}},
    {{86, {7, 4}}, {"alias"}},
    {{89, {8, 0}}},
    {{90, {7, 8}}, {"proxy", "mbarrier_init", "sync_restrict", "cluster.b64", "cluster.shared"}},
    {{90, {8, 0}}, {"tensormap::generic"}},
};

std::string without_header(const std::string& text) {
  return text.substr(text.find(".address_size"));
}

}  // namespace

Bytes simulate(const Case& c, const std::string& text, int sm) {
  simgpu::interp::test::HostMemory memory;
  const auto program = simgpu::interp::Program::load({&text, 1}, sm, memory);
  if (!program) throw std::runtime_error(program.error().message);
  const u64 pointers[] = {memory.allocate(c.input.size(), 256),
                          memory.allocate(c.output_size, 256)};
  std::memcpy(reinterpret_cast<void*>(pointers[0]), c.input.data(), c.input.size());
  const auto fault = (*program)->run(
      0, {.block = {c.block_size, 1, 1}, .parameters = std::as_bytes(std::span(pointers))});
  if (fault) throw std::runtime_error(fault->message);
  const auto* output = reinterpret_cast<const std::uint8_t*>(pointers[1]);
  return {output, output + c.output_size};
}

void expect_right_everywhere(const Recipe& recipe) {
  const Case c = recipe.make();
  Bytes accepted;  // judging costs more than comparing
  const auto fault_of = [&](const std::string& text, int sm) -> std::string {
    try {
      const Bytes output = simulate(c, text, sm);
      std::string fault = output == accepted ? "" : c.check(output);
      if (fault.empty()) accepted = output;
      return fault;
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  };
  EXPECT_EQ(fault_of(c.ptx, c.native_sm), "") << c.name << ", native";

  const std::string native = without_header(c.ptx);
  std::set<std::string> texts = {native};
  const Version version = ptx::read_header(c.ptx)->version;
  // Such an instruction is replaced from its own target on, and older GPUs have it.
  const bool is_retired = version < Version{6, 4};
  EXPECT_EQ(without_header(ptx::lowered(c.ptx, c.native_sm, version).text) != native, is_retired)
      << c.name << " on its own GPU";
  for (const auto& [target, too_new] : kMachines) {
    const std::string where =
        fmt::format("{}, for sm_{} and PTX {}", c.name, target.sm, target.max_ptx.text());
    const ptx::Lowered result = ptx::lowered(c.ptx, target.sm, target.max_ptx);
    const auto& refusal = result.kernels.at(0).refusal;
    if (target.sm < recipe.lowest_sm) {
      EXPECT_TRUE(refusal) << where;
    } else if (refusal) {
      const auto names = [&](std::string_view word) { return c.name.find(word) != word.npos; };
      EXPECT_TRUE(std::ranges::any_of(too_new, names)) << where << ": " << refusal->reason;
    } else {
      const std::string text = without_header(result.text);
      EXPECT_TRUE(target.sm >= c.native_sm || is_retired || text != native)
          << where << ": nothing was replaced";
      if (texts.insert(text).second) EXPECT_EQ(fault_of(result.text, target.sm), "") << where;
    }
  }
  EXPECT_GT(texts.size(), 1) << c.name << " is never replaced";
}

}  // namespace gpushim::cases
