#include "ptx/module.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/declaration.hpp"
#include "ptx/limits.hpp"
#include "ptx/scanner.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

using Fault = std::optional<Error>;

bool stores_outside_stack(const Statement& statement) {
  const auto has = [&](std::string_view part) {
    return statement.opcode.find(part) != std::string_view::npos;
  };
  if (statement.is("st")) {
    // Debug builds reach their stack through the generic address in %SP.
    return !has(".local") && !has(".param") && !trim(statement.operands).starts_with("[%SP");
  }
  if (statement.is("wmma")) return has(".store");
  return statement.is_any("atom", "red", "cp", "sust", "sured", "stmatrix", "multimem", "tensormap",
                          "tcgen05", "discard");
}

bool meets_other_lanes(const Statement& statement) {
  return statement.is_any("bar", "barrier", "shfl", "vote", "match", "redux", "elect", "mma",
                          "wmma", "ldmatrix", "stmatrix", "movmatrix");
}

bool may_poll(const Statement& statement) {
  if (!statement.is("ld"))
    return statement.is_any("atom", "mbarrier", "membar", "fence", "nanosleep");
  return any_piece(statement.opcode, '.', [](std::string_view word) {
    return one_of(trim(word), "volatile|relaxed|acquire|cv|cg");
  });
}

// Reads in one pass, since PTX declares every name before its first use.
class Reader {
 public:
  Reader(std::string_view text, const Header& header)
      : text_(text), scanner_({header.version_text.begin(), text.end()}) {
    module_.header = header;
    scanner_.next();
  }

  Result<Module> read() && {
    while (!scanner_.peek().empty()) {
      blamed_ = scanner_.peek().data();
      if (const Fault fault = read_item()) {
        return make_error("line {}: {}", 1 + std::count(text_.begin(), blamed_, '\n'),
                          fault->message);
      }
    }
    for (SymbolId id = 0; id < module_.symbols.size(); ++id) {
      Symbol& symbol = module_.symbols[id];
      std::ranges::sort(symbol.references);
      const auto repeats = std::ranges::unique(symbol.references);
      symbol.references.erase(repeats.begin(), repeats.end());
      if (symbol.kind == Symbol::Kind::kVariable) module_.variables.push_back(id);
      if (symbol.kind == Symbol::Kind::kKernel && symbol.defined) module_.kernels.push_back(id);
    }
    return std::move(module_);
  }

 private:
  std::string_view since(const char* start) const { return {start, scanner_.position()}; }

  Fault read_item() {
    const char* start = blamed_;
    if (scanner_.take(";")) return {};
    if (scanner_.take(".target")) return read_target();
    if (scanner_.take(".section")) return skip_section();
    if (scanner_.take(".alias")) return read_alias(start);
    if (scanner_.take("@")) {  // @@DWARF
      scanner_.skip_line();
      return {};
    }
    if (scanner_.peek() == ".loc") {
      next_statement(scanner_);
      return {};
    }
    if (one_of(scanner_.peek(), ".address_size|.file|.pragma")) {
      const bool is_file = scanner_.next() == ".file";
      if (is_file) scanner_.next();
      do {
        scanner_.next();
      } while (scanner_.take(","));
      scanner_.take(";");
      module_.directives.push_back(since(start));
      return {};
    }
    const std::string_view first = scanner_.peek();
    const auto qualifiers = read_qualifiers(scanner_);
    if (!qualifiers) return qualifiers.error();
    if (qualifiers->space.empty()) {
      return make_error("'{}' does not start a declaration", printable(first.substr(0, 40)));
    }
    return one_of(qualifiers->space, "entry|func") ? read_function(start, *qualifiers)
                                                   : read_variables(start, *qualifiers);
  }

  Fault read_target() {
    do {
      const std::string_view word = scanner_.next();
      module_.is_debug |= word == "debug";
      if (word.starts_with("texmode_")) module_.target_options.push_back(word);
    } while (scanner_.take(","));
    return {};
  }

  Fault skip_section() {
    for (std::string_view token; token != "}";) {
      token = scanner_.next();
      if (token.empty()) return Error{"the .section is not closed"};
    }
    return {};
  }

  Fault read_alias(const char* start) {
    const auto alias = module_.id_of(scanner_.next());
    scanner_.take(",");
    const auto original = module_.id_of(scanner_.next());
    if (!alias || !original || !scanner_.take(";")) {
      return Error{".alias needs two declared functions"};
    }
    Symbol& symbol = module_.symbols[*alias];
    symbol.defined = true;
    symbol.items.push_back({since(start)});
    symbol.references.push_back(*original);
    return {};
  }

  Result<SymbolId> declare(std::string_view name, Symbol::Kind kind, const Qualifiers& qualifiers) {
    const auto [entry, is_new] = module_.ids.try_emplace(name, module_.symbols.size());
    if (module_.ids.size() > kMostSymbols) {
      return make_error("the module declares more than {} names", kMostSymbols);
    }
    if (is_new) module_.symbols.push_back({.name = name, .kind = kind});
    module_.symbols[entry->second].exported |= one_of(qualifiers.linkage, "visible|weak|common");
    percent_names_ |= name.starts_with('%');
    return entry->second;
  }

  // Notes that `user` names `token`, and tells whether that is a symbol.
  bool refer(SymbolId user, std::string_view token, bool is_call = false) {
    if (!is_identifier(token) || (token[0] == '%' && !percent_names_)) return false;
    const auto id = module_.id_of(token.substr(0, token.find('.')));
    if (!id) return false;
    Symbol& named = module_.symbols[*id];
    named.address_taken |= !is_call && named.kind != Symbol::Kind::kVariable;
    std::vector<SymbolId>& references = module_.symbols[user].references;
    if (references.empty() || references.back() != *id) references.push_back(*id);
    return true;
  }

  Fault read_variables(const char* start, const Qualifiers& qualifiers) {
    std::optional<SymbolId> first;
    std::string_view token;
    do {
      const auto declarator = read_declarator(scanner_);
      if (!declarator) return declarator.error();
      const auto declared = declare(declarator->name, Symbol::Kind::kVariable, qualifiers);
      if (!declared) return declared.error();
      const SymbolId id = *declared;
      Symbol& symbol = module_.symbols[id];
      symbol.space = qualifiers.space;
      symbol.managed |= qualifiers.managed;
      symbol.defined |= qualifiers.linkage != "extern";
      symbol.size = std::max(
          symbol.size, size_of_type(qualifiers.type) * qualifiers.vector * declarator->elements);
      // Variables that share a statement can only be copied together.
      if (first) {
        symbol.references.push_back(*first);
        module_.symbols[*first].references.push_back(id);
      } else {
        first = id;
      }
      for (int depth = 0; token = scanner_.next(), token != ";" && (token != "," || depth > 0);) {
        if (token.empty()) return Error{"the declaration has no ';'"};
        depth += (token == "{") - (token == "}");
        refer(id, token);
      }
    } while (token == ",");
    module_.symbols[*first].items.push_back({since(start)});
    return {};
  }

  Result<std::vector<Parameter>> read_parameters() {
    std::vector<Parameter> parameters;
    if (!scanner_.take("(") || scanner_.take(")")) return parameters;
    std::uint64_t end = 0;
    do {
      blamed_ = scanner_.peek().data();
      if (parameters.size() == kMostParameters) {
        return make_error("a function has more than {} parameters", kMostParameters);
      }
      const auto qualifiers = read_qualifiers(scanner_);
      if (!qualifiers) return qualifiers.error();
      const auto declarator = read_declarator(scanner_);
      if (!declarator) return declarator.error();
      const std::uint64_t element = size_of_type(qualifiers->type) * qualifiers->vector;
      const std::uint64_t alignment = std::max({qualifiers->alignment, element, std::uint64_t{1}});
      const std::uint64_t offset = (end + alignment - 1) / alignment * alignment;
      parameters.push_back(
          {declarator->name, qualifiers->type, element * declarator->elements, alignment, offset});
      end = offset + parameters.back().size;
    } while (scanner_.take(","));
    if (!scanner_.take(")")) return Error{"expected ',' or ')' after a parameter"};
    return parameters;
  }

  Fault read_function(const char* start, const Qualifiers& qualifiers) {
    const bool is_kernel = qualifiers.space == "entry";
    if (const auto results = read_parameters(); !results) return results.error();
    const auto declarator = read_declarator(scanner_);
    if (!declarator) return declarator.error();
    auto parameters = read_parameters();
    if (!parameters) return parameters.error();
    blamed_ = start;
    const auto id = declare(
        declarator->name, is_kernel ? Symbol::Kind::kKernel : Symbol::Kind::kFunction, qualifiers);
    if (!id) return id.error();
    Symbol& symbol = module_.symbols[*id];
    if (is_kernel) symbol.parameters = *std::move(parameters);
    while (scanner_.peek_char() != '{') {
      const std::string_view token = scanner_.next();
      if (token.empty()) return make_error("{} has neither a body nor a ';'", symbol.name);
      if (token == ".pragma") scanner_.skip_statement();
      if (token == ";") {
        symbol.items.push_back({since(start)});
        return {};
      }
    }
    if (symbol.defined) return make_error("{} is defined twice", symbol.name);
    const std::string_view head = since(start);
    if (Fault fault = read_body(*id)) return fault;
    symbol.defined = true;
    symbol.items.push_back({head, since(head.data() + head.size())});
    return {};
  }

  Fault read_body(SymbolId id) {
    int depth = 0;
    do {
      const Statement statement = next_statement(scanner_);
      switch (statement.kind) {
        case Statement::Kind::kEnd:
          return make_error("the body of {} is not closed", module_.symbols[id].name);
        case Statement::Kind::kUnfinished:
          blamed_ = statement.text.data();
          return make_error("'{}' does not start a complete statement",
                            printable(statement.opcode.substr(0, 40)));
        case Statement::Kind::kOpen:
          if (++depth <= kDeepestNesting) break;
          blamed_ = statement.text.data();
          return make_error("scopes are nested more than {} deep", kDeepestNesting);
        case Statement::Kind::kClose:
          --depth;
          break;
        default:
          note(id, statement);
      }
    } while (depth > 0);
    return {};
  }

  void note(SymbolId id, const Statement& statement) {
    Symbol& symbol = module_.symbols[id];
    const bool is_call = statement.is("call");
    bool names_function = false;
    const bool may_refer = percent_names_ || may_hold_plain_name(statement.operands, text_);
    Scanner operands(may_refer ? statement.operands : "");
    for (std::string_view token; !(token = operands.next()).empty();) {
      if (refer(id, token, is_call)) {
        names_function |= module_.symbols[symbol.references.back()].kind != Symbol::Kind::kVariable;
      }
    }
    symbol.calls_indirectly |= is_call && !names_function;
    symbol.stores = symbol.stores || stores_outside_stack(statement);
    symbol.has_state |= statement.is(".global");
    symbol.meets = symbol.meets || meets_other_lanes(statement);
    symbol.polls = symbol.polls || may_poll(statement);
  }

  std::string_view text_;
  Scanner scanner_;
  Module module_;
  const char* blamed_ = nullptr;  // where an error is reported
  bool percent_names_ = false;    // if not, registers need no look-up
};

}  // namespace

std::string_view Symbol::body() const {
  const auto found = std::ranges::find_if(items, [](const Item& i) { return !i.body.empty(); });
  return found == items.end() ? std::string_view{} : found->body;
}

std::optional<SymbolId> Module::id_of(std::string_view name) const {
  const auto found = ids.find(name);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

const Symbol* Module::kernel(std::string_view name) const {
  const auto id = id_of(name);
  const bool found = id && symbols[*id].kind == Symbol::Kind::kKernel && symbols[*id].defined;
  return found ? &symbols[*id] : nullptr;
}

Result<Module> read_module(std::string_view text) {
  text = text.substr(0, text.substr(0, kLargestModule + 1).find('\0'));
  if (text.size() > kLargestModule) {
    return make_error("the PTX is longer than {} MiB", kLargestModule / kMebibyte);
  }
  const auto header = read_header(text);
  if (!header) return header.error();
  return Reader(text, *header).read();
}

}  // namespace gpushim::ptx
