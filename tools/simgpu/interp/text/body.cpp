#include "interp/text/body.hpp"

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

using enum Token::Kind;

constexpr unsigned kMaxBranchTargets = 1 << 20;

void declare(Scope& scope, const std::vector<Declaration>& declarations) {
  for (const Declaration& declared : declarations) {
    (declared.registers > 0 ? scope.ranges : scope.names)[declared.name] = declared;
  }
}

bool parse_label(Lexer& lexer, Scope& scope, u32 position) {
  Lexer ahead = lexer;
  const Token name = ahead.next();
  if (name.kind != kName || !ahead.accept(":")) return false;
  lexer = ahead;
  if (lexer.accept(".branchtargets")) {
    do {
      std::vector<std::string>& targets = scope.branch_targets[name.text];
      const std::string_view label = lexer.expect(kName, "a label");
      const std::optional<unsigned> count = parse_count(lexer);
      if (count > kMaxBranchTargets) lexer.fail("fewer labels before this");
      if (!count) targets.emplace_back(label);
      for (unsigned i = 0; i < count; ++i) targets.push_back(fmt::format("{}{}", label, i));
    } while (lexer.accept(","));
  } else if (lexer.accept(".callprototype") || lexer.accept(".calltargets")) {
    lexer.skip_past(";");
  } else {
    scope.labels[name.text] = position;
  }
  return true;
}

Statement parse_statement(Lexer& lexer, const Scope& scope) {
  Statement statement{.scope = &scope, .line = lexer.peek().line};
  const char* begin = lexer.peek().text.begin();
  if (lexer.accept("@")) {
    const bool negated = lexer.accept("!");
    statement.guard = {
        .kind = Term::Kind::kName, .name = lexer.expect(kName, "a predicate"), .negated = negated};
  }
  statement.opcode = lexer.expect(kName, "an instruction");
  while (lexer.at(kDotted)) statement.modifiers.push_back(lexer.next().text.substr(1));
  try {
    while (!lexer.at(";")) {
      if (!statement.operands.empty()) lexer.expect(",");
      statement.operands.push_back(parse_term(lexer, statement.opcode == "call"));
    }
  } catch (const BadPtx& error) {
    statement.syntax_error = error.message;
    while (!lexer.at(";")) lexer.next();
  }
  statement.text = {begin, lexer.next().text.begin()};
  return statement;
}

}  // namespace

Body parse_body(const Function& function) {
  Body body;
  std::vector<Scope*> open{&body.scopes.emplace_back()};
  declare(*open.back(), function.results);
  declare(*open.back(), function.parameters);
  Lexer lexer = function.body;
  while (open.size() > 1 || !lexer.at("}")) {
    Scope& scope = *open.back();
    if (skip_annotation(lexer) || lexer.accept(";") || lexer.accept(".extern")) continue;
    if (lexer.accept("{")) {
      open.push_back(&body.scopes.emplace_back(Scope{.parent = &scope}));
    } else if (lexer.accept("}")) {
      open.pop_back();
    } else if (lexer.accept(".func")) {
      lexer.skip_past(";");
    } else if (at_declaration(lexer)) {
      declare(scope, parse_declarations(lexer));
    } else if (!parse_label(lexer, scope, body.statements.size())) {
      body.statements.push_back(parse_statement(lexer, scope));
    }
  }
  body.statements.push_back(
      {.scope = open.back(), .line = lexer.peek().line, .text = "}", .opcode = "ret"});
  return body;
}

}  // namespace simgpu::interp
