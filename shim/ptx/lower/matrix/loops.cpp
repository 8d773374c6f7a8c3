#include "ptx/lower/matrix/loops.hpp"

#include <algorithm>

namespace gpushim::ptx::matrix {
namespace {

struct Source {
  std::string name;
  int added = 0;
};

// Gives the registers of `factors` the names `stem`_0 and so on. Returns what each must hold.
std::vector<Source> rename_registers(Factors& factors, std::string_view stem) {
  std::vector<Source> sources;
  const auto rename = [&](std::string& name, int offset) {
    const std::size_t number = std::ranges::find(sources, name, &Source::name) - sources.begin();
    if (number == sources.size()) sources.push_back({name, offset});
    name = fmt::format("{}_{}", stem, number);
    return offset - sources[number].added;
  };
  for (auto* side : {&factors.a, &factors.b}) {
    for (Factor& factor : *side) {
      if (factor.rows) {
        factor.rows->offset = rename(factor.rows->address, factor.rows->offset);
        factor.registers.clear();
      } else {
        for (std::string& name : factor.registers) rename(name, 0);
        factor.matrices.clear();
      }
    }
  }
  return sources;
}

}  // namespace

TurnLoop::TurnLoop(int count, Emitter& out) : out_(out), count_(count), label_(out.fresh('L')) {
  out.emit("mov.u32 #r_turn, 0;\n$label:\n.pragma \"nounroll\";", {{"label", label_}});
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
    int word = 0;
    for (const auto& [name, added] : rename_registers(steps[i], stem)) {
      out.emit("add.s32 ${stem}_$word, $name, $added;",
               {{"stem", stem}, {"word", word++}, {"name", name}, {"added", added}});
    }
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
