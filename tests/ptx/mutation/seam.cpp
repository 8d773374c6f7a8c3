// The linker's --wrap sends the rewriter's calls of Rulebook::find here, so the product has no
// trace of this.
#include <map>

#include "mutants.hpp"
#include "ptx/lower/rulebook.hpp"

namespace gpushim::mutation {

using ptx::Emitter;
using ptx::Rule;

const Rule* real_find(ptx::Rulebook*, const ptx::Statement&) asm("__real_" RULEBOOK_FIND);
const Rule* wrapped_find(ptx::Rulebook*, const ptx::Statement&) asm("__wrap_" RULEBOOK_FIND);

namespace {

// The rewriter applies a rule before it looks for the next.
const Rule* found_last = nullptr;

std::string mutated(const Rule& rule, std::string_view text) {
  std::string kept;
  for (int place = 0; place < Mutant::kMostPlaces;) {
    // A label has a line of its own.
    const std::size_t end = text.find_first_of(";\n");
    if (end == text.npos) break;
    const std::string_view piece = text.substr(0, end + 1);
    const bool is_instruction = piece.ends_with(';') && !trim(piece).starts_with('.');
    if (!is_instruction || !in_force({&rule, place++}, trim(piece))) kept += piece;
    text.remove_prefix(piece.size());
  }
  return kept += text;
}

void rewrite_mutated(const ptx::Instruction& in, Emitter& out) {
  Emitter trial = out;
  found_last->rewrite(in, trial);
  const ptx::Replacement answer = std::move(trial).finish();
  if (answer.refusal) return out.refuse(*answer.refusal);
  if (answer.kept) return out.keep();

  // Before the rule's own text stand the rewriter's copies of aliased sources.
  const std::size_t start = Emitter(out).finish().text.size();
  out.emit("$text", {{"text", mutated(*found_last, std::string_view(answer.text).substr(start))}});
  if (answer.griddepcontrol_removed) out.note_griddepcontrol_removed();
  if (answer.parameters_copied) out.note_parameters_copied();
  for (const std::string& what : answer.slow) out.note_slow(what);
  for (const auto& [name, head, body] : answer.helpers) out.helper(name, head, body);
}

}  // namespace

const Rule* wrapped_find(ptx::Rulebook* book, const ptx::Statement& statement) {
  const Rule* rule = real_find(book, statement);
  if (rule == nullptr || in_force({rule}, statement.opcode)) return nullptr;
  if (rule->rewrite == nullptr) return rule;
  found_last = rule;
  static std::map<const Rule*, Rule> stand_ins;
  return &stand_ins.try_emplace(rule, Rule{rule->pattern, rule->needs, rewrite_mutated})
              .first->second;
}

}  // namespace gpushim::mutation
