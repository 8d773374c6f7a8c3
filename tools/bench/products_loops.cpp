#include "products_loops.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "base/text.hpp"
#include "ptx/words.hpp"

namespace gpushim::bench {
namespace {

constexpr double kTurns = 4;  // of each loop that multiplies

struct Loop {
  std::size_t first = 0, end = 0;

  std::size_t size() const { return end - first; }
  bool holds(const Loop& other) const {
    return first <= other.first && other.end <= end && size() > other.size();
  }
  auto operator<=>(const Loop&) const = default;
};

struct Code {
  std::vector<std::string_view> opcodes;  // without modifiers
  std::vector<Loop> loops;
};

Code read_code(std::string_view listing) {
  Code code;
  std::map<std::string_view, std::size_t> labels;
  for (std::string_view line : split(listing, '\n')) {
    line = trim(line);
    if (line.starts_with(".L_")) labels[line.substr(0, line.find(':'))] = code.opcodes.size();
    if (!line.starts_with("/*")) continue;
    // "/*0048*/ { @P0 BRA `(.L_x_3) ;"
    const std::vector<std::string_view> words = split(line, ' ');
    const auto opcode = std::ranges::find_if(words, [](auto word) { return isupper(word[0]); });
    if (opcode == words.end()) continue;
    code.opcodes.push_back(opcode->substr(0, opcode->find_first_of(".;")));
    const std::size_t label = line.find(".L_");
    if (code.opcodes.back() != "BRA" || label == line.npos) continue;
    const auto target = labels.find(line.substr(label, line.find(')', label) - label));
    if (target != labels.end()) code.loops.push_back({target->second, code.opcodes.size()});
  }
  return code;
}

// In one turn, if the loop is one that multiplies: it fetches by shuffles alone.
double products_in(const Loop& loop, const Code& code) {
  const auto count = [&](std::string_view choices) {
    return std::ranges::count_if(std::span(code.opcodes).subspan(loop.first, loop.size()),
                                 [&](auto opcode) { return ptx::one_of(opcode, choices); });
  };
  if (count("SHFL") == 0 || count("BRA") > 1 || count("LD|LDS|LDG|BAR|MUFU") > 0) return 0;
  return static_cast<double>(count("FFMA") + 2 * count("HFMA2") + 4 * count("IDP"));
}

struct Tally {
  double instructions = 0, products = 0;
};

}  // namespace

std::optional<LoopCosts> loop_costs(std::string_view listing) {
  const Code code = read_code(listing);
  Tally all;
  std::map<Loop, Tally> within;
  for (const Loop& loop : code.loops) {
    const double products = products_in(loop, code);
    if (products == 0) continue;
    Loop around{0, code.opcodes.size()};
    for (const Loop& other : code.loops) {
      if (other.holds(loop) && other.size() < around.size()) around = other;
    }
    for (Tally* tally : {&all, &within[around]}) {
      tally->instructions += static_cast<double>(loop.size());
      tally->products += products;
    }
  }
  if (within.empty()) return std::nullopt;
  const auto& [outer, inside] =
      *std::ranges::max_element(within, {}, [](const auto& one) { return one.second.products; });
  return LoopCosts{all.instructions / all.products,
                   (static_cast<double>(outer.size()) + (kTurns - 1) * inside.instructions) /
                       (kTurns * inside.products)};
}

}  // namespace gpushim::bench
