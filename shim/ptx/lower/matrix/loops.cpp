#include "ptx/lower/matrix/loops.hpp"

#include <algorithm>

namespace gpushim::ptx::matrix {
namespace {

// Gives the registers of `factors` the names `stem`_0 and so on. Returns those that they had.
Fragment rename_registers(Factors& factors, std::string_view stem) {
  Fragment old;
  const auto rename = [&](std::string& name) {
    const std::size_t number = std::ranges::find(old, name) - old.begin();
    if (number == old.size()) old.push_back(name);
    name = fmt::format("{}_{}", stem, number);
  };
  for (auto* side : {&factors.a, &factors.b}) {
    for (Factor& factor : *side) {
      if (factor.rows.empty()) {
        std::ranges::for_each(factor.registers, rename);
        factor = {factor.registers};
      } else {
        rename(factor.rows);
        factor.registers.clear();
      }
    }
  }
  return old;
}

}  // namespace

TurnLoop::TurnLoop(int count, bool stays_rolled, Emitter& out)
    : out_(out), count_(count), label_(out.fresh('L')) {
  out.emit("mov.u32 #r_turn, 0;\n$label:", {{"label", label_}});
  if (stays_rolled) out.emit(".pragma \"nounroll\";");
}

void TurnLoop::close() {
  out_.emit(R"(
    add.u32 #r_turn, #r_turn, 1;
    setp.ne.u32 #p_again, #r_turn, $count;
    @#p_again bra.uni $label;)",
            {{"count", count_}, {"label", label_}});
}

bool are_alike(Factors first, Factors second) {
  rename_registers(first, "");
  rename_registers(second, "");
  return first == second;
}

void in_one_loop(std::vector<Factors> steps, const std::function<void(const Factors&)>& multiply,
                 Emitter& out) {
  if (steps.empty()) return;
  if (steps.size() == 1) return multiply(steps[0]);
  const std::string stem = out.fresh('r');
  const std::string label = out.fresh('L');
  Fragment cases;
  for (std::size_t i = 0; i < steps.size(); ++i) cases.push_back(fmt::format("{}_{}", label, i));
  out.emit(R"(
    mov.u32 #r_step, 0;
    ${label}_cases: .branchtargets $cases;
    $label:
    .pragma "nounroll";
    brx.idx.uni #r_step, ${label}_cases;)",
           {{"label", label}, {"cases", join(cases, ",")}});
  for (std::size_t i = 0; i < steps.size(); ++i) {
    out.emit("$case:", {{"case", cases[i]}});
    const Fragment sources = rename_registers(steps[i], stem);
    for (std::size_t word = 0; word < sources.size(); ++word)
      out.emit({"mov.b32", {fmt::format("{}_{}", stem, word), sources[word]}});
    out.emit("bra.uni ${label}_chosen;", {{"label", label}});
  }
  out.emit("${label}_chosen:", {{"label", label}});
  multiply(steps[0]);
  out.emit(R"(
    add.u32 #r_step, #r_step, 1;
    setp.ne.u32 #p_again, #r_step, $count;
    @#p_again bra.uni $label;)",
           {{"count", steps.size()}, {"label", label}});
}

}  // namespace gpushim::ptx::matrix
