#include "ptx/lower/rewriter.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/lower/directives.hpp"
#include "ptx/lower/matrix/gather.hpp"
#include "ptx/lower/matrix/rewrites.hpp"
#include "ptx/lower/parameters.hpp"
#include "ptx/lower/scratch.hpp"

namespace gpushim::ptx {
namespace {

using Kind = Statement::Kind;

// Far more than any chain of rules; reached only by a form that a rule hands back unchanged.
constexpr int kDeepestReplacement = 24;
// Of an opcode in a refusal, which every kernel that reaches it gets a copy of.
constexpr std::size_t kLongestQuote = 256;
// Past this, new shapes are lowered each time that they occur.
constexpr std::size_t kMostShapeBytes = 1 << 20;

// Makes each source that is also a destination read a copy.
void copy_aliased_sources(Instruction& in, Emitter& out) {
  if (in.operands.size() < 2 || in.operands[0].starts_with('[')) return;
  const std::vector<std::string_view> written = identifiers_in(in.operands[0]);
  for (std::size_t i = 1; i < in.operands.size(); ++i) {
    std::string& operand = in.operands[i];
    const auto mentioned = [&](std::string_view name) {
      return operand.find(name) != operand.npos;
    };
    if (std::ranges::none_of(written, mentioned)) continue;
    std::string changed;
    Scanner scanner(operand);
    for (std::string_view token; !(token = scanner.next()).empty();) {
      const bool aliased = std::ranges::find(written, token) != written.end();
      const int bits = aliased && out.elements(token).size() == 1 ? out.bits_of(token) : 0;
      if (scratch_kind(bits) == 0) {
        changed += token;
        continue;
      }
      const std::string copy = out.fresh(scratch_kind(bits));
      out.emit({bits == 1 ? "mov.pred" : fmt::format("mov.b{}", bits), {copy, std::string(token)}});
      changed += copy;
    }
    operand = changed;
  }
}

std::string guard_text(const Statement& statement, bool inverted) {
  if (statement.guard.empty()) return {};
  return fmt::format("{}{} ", statement.negated != inverted ? "@!" : "@", statement.guard);
}

// Without the indentation and blank lines of templates.
std::string compact(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (const std::string_view line : split(text, '\n')) {
    if (const std::string_view code = trim(line); !code.empty()) (out += code) += '\n';
  }
  return out;
}

void merge(const Notes& from, Notes& into) {
  if (!into.refusal) into.refusal = from.refusal;
  into.griddepcontrol_removed |= from.griddepcontrol_removed;
  into.parameters_copied |= from.parameters_copied;
  into.families |= from.families;
  into.slow.insert(from.slow.begin(), from.slow.end());
  into.helpers.insert(from.helpers.begin(), from.helpers.end());
}

}  // namespace

void Rewriter::rewrite(const Symbol& symbol, const Item& item, Notes& notes, std::string& out) {
  if (symbol.kind == Symbol::Kind::kVariable) {
    out += item.head;
    return;
  }
  if (!notes.refusal) notes.refusal = rewrite_head(item.head, dialect_, out);
  if (notes.refusal || item.body.empty() || grew_too_much()) return;
  const std::size_t body_start = out.size();
  rewrite_function(item.head, item.body, {notes, out});
  if (notes.parameters_copied && !notes.refusal) {
    if (const auto copy = parameter_copy(symbol)) {
      out.insert(out.find('{', body_start) + 1, *copy);
      growth_ += copy->size();
    } else {
      notes.refusal = {"cvta.param", copy.error().message};
    }
  }
  if (notes.refusal) {
    notes.refusal->instruction = notes.refusal->instruction.substr(0, kLongestQuote);
  }
}

void Rewriter::rewrite_module_directive(std::string_view directive, std::string& out) const {
  Scanner scanner(directive);
  out += rewrite_directive(next_statement(scanner), dialect_).value_or(std::string(directive));
  out += '\n';
}

void Rewriter::rewrite_function(std::string_view head, std::string_view body, const Sink& sink) {
  registers_.open_scope();
  bool is_kernel = false;
  Scanner scanner(head);
  for (std::string_view token; !(token = scanner.peek()).empty();) {
    is_kernel |= token == ".entry";
    if (token == ".reg" || token.starts_with(".reg.")) {
      registers_.declare(scanner);
    } else {
      scanner.next();
    }
  }
  const auto gathered = sink.depth > 0 || grew_too_much()
                            ? std::nullopt
                            : matrix::gather_products(head, body, is_kernel, dialect_, registers_,
                                                      kMostGrowth - growth_);
  if (gathered) {
    growth_ += std::max(gathered->text.size(), body.size()) - body.size();
    sink.notes.families |= bit_of(Family::kMatrices);
    if (gathered->is_slow) sink.notes.slow.emplace(matrix::kSlowProduct);
  }
  rewrite_statements(gathered ? gathered->text : body, sink);
  registers_.close_scope();
}

void Rewriter::rewrite_statements(std::string_view text, const Sink& sink) {
  const char* copied = text.data();
  const auto cut_out = [&](const Statement& statement) {
    sink.out.append(copied, statement.text.begin());
    copied = statement.text.data() + statement.text.size();
  };
  Scanner scanner(text);
  // Runs to the end even after a refusal, to close every scope.
  for (Statement statement; (statement = next_statement(scanner)).kind != Kind::kEnd;) {
    if (statement.kind == Kind::kOpen) registers_.open_scope();
    if (statement.kind == Kind::kClose) registers_.close_scope();
    if (sink.notes.refusal || grew_too_much()) continue;
    if (statement.kind == Kind::kInstruction) {
      if (const Rule* rule = rulebook_.find(statement)) {
        cut_out(statement);
        const std::size_t before = sink.out.size() + statement.text.size();
        if (!replace_by_shape(statement, *rule, sink)) replace(statement, *rule, sink);
        if (sink.depth == 0) growth_ += std::max(sink.out.size(), before) - before;
      }
    } else if (statement.kind == Kind::kDirective) {
      if (statement.name() == ".reg") {
        Scanner declaration(statement.text);
        registers_.declare(declaration);
      }
      if (const auto changed = rewrite_directive(statement, dialect_)) {
        cut_out(statement);
        sink.out += *changed;
      }
    }
  }
  sink.out.append(copied, text.data() + text.size());
}

bool Rewriter::replace_by_shape(const Statement& statement, const Rule& rule, const Sink& sink) {
  if (sink.depth > 0 || statement.text.size() > kLongestInstruction ||
      !find_shape(statement, registers_, shape_)) {
    return false;
  }
  auto found = shapes_.find(shape_.text);
  if (found == shapes_.end()) {
    if (shape_bytes_ > kMostShapeBytes) return false;
    Notes notes;
    std::string lowered;
    Scanner scanner(shape_.text);
    replace(next_statement(scanner), rule, {notes, lowered});
    shape_bytes_ += shape_.text.size() + lowered.size();
    found = shapes_.emplace(shape_.text, LoweredShape{Stencil(lowered), std::move(notes)}).first;
  }
  found->second.stencil.fill(shape_.registers, sink.out);
  merge(found->second.notes, sink.notes);
  return true;
}

void Rewriter::replace(const Statement& statement, const Rule& rule, const Sink& sink) {
  const bool too_long = statement.text.size() > kLongestInstruction;
  Instruction in = Instruction::parse(too_long ? Statement{.opcode = statement.name()} : statement);
  Emitter emitter(dialect_, registers_, in);
  replacements_ = sink.depth == 0 ? 1 : replacements_ + 1;
  if (too_long) {
    emitter.refuse(fmt::format("the instruction is longer than {} bytes", kLongestInstruction));
  } else if (rule.rewrite == nullptr) {
    emitter.refuse(rule.refusal);
  } else if (sink.depth == kDeepestReplacement || replacements_ > kMostReplacements) {
    emitter.refuse("this form of it has no replacement");
  } else {
    copy_aliased_sources(in, emitter);
    rule.rewrite(in, emitter);
  }
  const Replacement replacement = std::move(emitter).finish();
  Notes& notes = sink.notes;
  if (replacement.refusal) {
    notes.refusal = {.reason = *replacement.refusal};
  } else if (replacement.kept) {
    sink.out += statement.text;
  } else {
    notes.families |= family_of(rule);
    notes.parameters_copied |= replacement.parameters_copied;
    notes.griddepcontrol_removed |= replacement.griddepcontrol_removed;
    notes.slow.insert(replacement.slow.begin(), replacement.slow.end());
    const Sink inner{notes, sink.out, sink.depth + 1};
    for (const auto& helper : replacement.helpers) require(helper, inner);
    place(statement, compact(replacement.text), inner);
  }
  // The outermost call has the last word, so the user is told of the instruction that they wrote.
  if (notes.refusal) {
    const bool for_register = rule.pattern.find(" %") != std::string_view::npos && !too_long;
    notes.refusal->instruction = for_register ? in.operands.back() : in.opcode;
  }
}

void Rewriter::place(const Statement& statement, std::string_view replacement, const Sink& sink) {
  if (replacement.empty()) return;
  const bool is_single = replacement.find(';') + 2 == replacement.size() &&
                         replacement.find_first_of("#@") == std::string_view::npos;
  if (is_single) {
    replacement.remove_suffix(1);
    rewrite_statements(fmt::format("{}{}", guard_text(statement, false), replacement), sink);
    return;
  }
  const std::string guarded =
      statement.guard.empty()
          ? std::string(replacement)
          : fmt::format("{}bra #L_guard;\n{}#L_guard:\n", guard_text(statement, true), replacement);
  const NamedScratch named = name_scratch(guarded, scratch_prefix(statement.text));
  (sink.out += "{\n") += named.declarations;
  registers_.open_scope();
  rewrite_statements(named.text, sink);
  registers_.close_scope();
  sink.out += '}';
}

void Rewriter::require(const Replacement::Function& wanted, const Sink& sink) {
  auto found = std::ranges::find(helpers_, wanted.name, &Helper::name);
  if (found == helpers_.end()) {
    if (helpers_.size() == kMostHelpers) {
      sink.notes.refusal = {
          .reason =
              fmt::format("the module has more than {} forms of instruction that become functions",
                          kMostHelpers)};
      return;
    }
    Helper helper{wanted.name, wanted.head, {.helpers = {wanted.name}}};
    if (wanted.body.empty()) {
      helper.text += ";\n";
    } else {
      const NamedScratch named = name_scratch(compact(wanted.body), scratch_prefix(wanted.head));
      helper.text += fmt::format("\n{{\n{}", named.declarations);
      rewrite_function(wanted.head, named.text, {helper.notes, helper.text, sink.depth});
      helper.text += "}\n";
    }
    growth_ += helper.text.size();
    found = helpers_.insert(helpers_.end(), std::move(helper));
  }
  merge(found->notes, sink.notes);
}

}  // namespace gpushim::ptx
