#include "interp/text/module.hpp"

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

using enum Token::Kind;

bool is_definition(const Symbol& symbol) {
  return symbol.function ? symbol.function->defined : symbol.linkage != Linkage::kExtern;
}

void declare(Unit& unit, std::string_view name, const Symbol& symbol) {
  const auto [known, is_new] = unit.symbols.emplace(name, symbol);
  if (is_new || !is_definition(symbol)) return;
  if (is_definition(known->second)) throw BadPtx{fmt::format("{} is defined twice", name)};
  known->second = symbol;
}

Linkage parse_linkage(Lexer& lexer) {
  if (lexer.accept(".extern")) return Linkage::kExtern;
  if (lexer.accept(".weak") || lexer.accept(".common")) return Linkage::kWeak;
  return lexer.accept(".visible") ? Linkage::kVisible : Linkage::kInternal;
}

void parse_header(Lexer& lexer, Unit& unit) {
  lexer.expect(".version");
  lexer.expect(kNumber, "a version");
  lexer.expect(".target");
  do {
    const std::string_view target = lexer.expect(kName, "a target");
    if (target.starts_with("sm_") || target.starts_with("compute_")) {
      std::from_chars(target.begin() + target.find('_') + 1, target.end(), unit.target_sm);
    }
  } while (lexer.accept(","));
  if (lexer.accept(".address_size")) lexer.expect("64");
}

void parse_tuning(Lexer& lexer, Function& function) {
  while (lexer.at(kDotted)) {
    if (skip_annotation(lexer)) continue;
    const std::string_view directive = lexer.next().text;
    std::array<unsigned, 3> size{1, 1, 1};
    for (unsigned& extent : size) {
      if (lexer.at(kNumber)) extent = parse_constant(lexer).bits;
      lexer.accept(",");
    }
    const unsigned product = size[0] * size[1] * size[2];
    if (directive == ".maxntid") function.max_threads = product;
    if (directive == ".reqntid") function.required_block = size;
    if (directive == ".reqnctapercluster") function.needs_cluster = product > 1;
  }
}

void parse_function(Lexer& lexer, Unit& unit, Linkage linkage, bool nested = false);

// Finds what a launch must know before the body is decoded: the memory that it needs.
void outline_body(Lexer& lexer, Unit& unit, Function& function) {
  std::unordered_set<std::string_view> mentioned;
  bool in_instruction = false;  // where .shared is a modifier
  for (unsigned depth = 1; depth > 0;) {
    if (!in_instruction && lexer.at(kDotted)) {
      if (skip_annotation(lexer)) continue;
      if (lexer.at(".func")) {
        parse_function(lexer, unit, Linkage::kExtern, true);
        continue;
      }
      if (at_declaration(lexer)) {
        for (Declaration& declared : parse_declarations(lexer)) {
          if (declared.space == Space::kLocal) {
            function.local_bytes =
                align_up(function.local_bytes, declared.alignment) + declared.bytes();
          } else if (declared.space != Space::kRegister && declared.space != Space::kParam) {
            function.variables.push_back(
                &unit.variables.emplace_back(Variable{std::move(declared), &unit}));
          }
        }
        continue;
      }
    }
    const Token token = lexer.next();
    if (token.kind == kPunctuation) {
      depth += (token.text[0] == '{') - (token.text[0] == '}');
      if (token.text[0] == ';' || token.text[0] == ':') in_instruction = false;
      continue;
    }
    if (in_instruction && token.kind == kName && unit.symbols.contains(token.text) &&
        mentioned.insert(token.text).second) {
      function.mentions.push_back(token.text);
    }
    in_instruction |= token.text != ".extern";
  }
}

void parse_function(Lexer& lexer, Unit& unit, Linkage linkage, bool nested) {
  Function& function = unit.functions.emplace_back();
  function.unit = &unit;
  function.is_kernel = lexer.next().text == ".entry";
  skip_attribute(lexer);
  function.results = parse_parameters(lexer);
  function.name = lexer.expect(kName, "a function's name");
  function.parameters = parse_parameters(lexer);
  parse_tuning(lexer, function);
  function.defined = !nested && lexer.accept("{");
  declare(unit, function.name, {.linkage = linkage, .function = &function});
  if (function.defined) {
    function.body = lexer;
    outline_body(lexer, unit, function);
  } else {
    lexer.accept(";");
  }
}

}  // namespace

void parse_unit(Unit& unit) {
  Lexer lexer(unit.text);
  parse_header(lexer, unit);
  std::vector<std::pair<std::string_view, std::string_view>> aliases;
  while (!lexer.at(kEnd)) {
    if (skip_annotation(lexer) || lexer.accept(";")) continue;
    if (lexer.accept(".alias")) {
      const std::string_view alias = lexer.expect(kName, "a name");
      lexer.expect(",");
      aliases.emplace_back(alias, lexer.expect(kName, "a name"));
      continue;
    }
    const Linkage linkage = parse_linkage(lexer);
    if (lexer.at(".entry") || lexer.at(".func")) {
      parse_function(lexer, unit, linkage);
      continue;
    }
    if (!at_declaration(lexer)) lexer.fail("a function or a variable");
    for (Declaration& declared : parse_declarations(lexer)) {
      Variable& variable = unit.variables.emplace_back(Variable{std::move(declared), &unit});
      declare(unit, variable.declaration.name, {.linkage = linkage, .variable = &variable});
    }
  }
  for (const auto& [alias, original] : aliases) {
    Function* function = unit.symbols[original].function;
    if (!function)
      throw BadPtx{fmt::format("{} is an alias of {}, which is no function", alias, original)};
    unit.symbols[alias].function = function;
  }
}

void link_units(std::deque<Unit>& units) {
  std::unordered_map<std::string_view, Symbol> exported;
  for (const Unit& unit : units) {
    for (const auto& [name, symbol] : unit.symbols) {
      if (symbol.linkage == Linkage::kInternal || !is_definition(symbol)) continue;
      const auto [known, is_new] = exported.emplace(name, symbol);
      if (is_new || symbol.linkage == Linkage::kWeak) continue;
      if (known->second.linkage != Linkage::kWeak)
        throw BadPtx{fmt::format("{} is defined twice", name)};
      known->second = symbol;
    }
  }
  for (Unit& unit : units) {
    for (auto& [name, symbol] : unit.symbols) {
      const auto found = exported.find(name);
      if (symbol.linkage != Linkage::kInternal && found != exported.end()) symbol = found->second;
    }
  }
}

}  // namespace simgpu::interp
