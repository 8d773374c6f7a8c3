#include "ptx/lower/matrix/straight_line.hpp"

#include <algorithm>
#include <utility>

#include "ptx/instruction.hpp"
#include "ptx/limits.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::matrix {
namespace {

// These only compute their first operand from the others.
constexpr std::string_view kComputing =
    "mov|add|sub|mul|mad|fma|and|or|xor|not|shl|shr|shf|cvt|cvta|selp|setp|set|prmt|lop3|bfe|bfi|"
    "min|max|neg|abs|ex2|lg2|rcp|div|rem|tanh|dp4a|mma";
constexpr std::string_view kLeaving = "bra|brx|call|ret|exit|trap|brkpt";

bool holds(std::string_view text, std::string_view piece) { return text.find(piece) != text.npos; }

// "v" of "v.x".
std::string_view whole_register(std::string_view name) { return name.substr(0, name.find('.')); }

Node::Kind kind_of(const Statement& statement) {
  if (one_of(statement.name(), kComputing)) {
    const bool has_state = holds(statement.opcode, ".cc") || holds(statement.operands, "%clock") ||
                           holds(statement.operands, "%globaltimer") ||
                           holds(statement.operands, "%pm");
    return has_state ? Node::Kind::kFence : Node::Kind::kArithmetic;
  }
  if (!statement.is_any("ld", "ldmatrix")) return Node::Kind::kFence;
  const bool is_ordered = Instruction::parse(statement).has("volatile|relaxed|acquire|mmio");
  return is_ordered ? Node::Kind::kFence : Node::Kind::kLoad;
}

// `locals` are the registers that the node's own block has declared so far.
void add_instruction(const Statement& statement, const std::vector<std::string_view>& locals,
                     Node& node) {
  const Node::Kind kind = kind_of(statement);
  node.kind = std::max(node.kind, kind);
  const auto add = [&](std::string_view name, std::vector<std::string_view>& to) {
    if (std::ranges::count(locals, whole_register(name)) == 0) to.push_back(whole_register(name));
  };
  if (!statement.guard.empty()) add(statement.guard, node.reads);
  const std::size_t results = names_written(statement).size();
  const std::vector<std::string_view> names = identifiers_in(statement.operands);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i < results) add(names[i], node.writes);
    // The first operand of a fence may be a source. What is written in part lives on.
    if (i >= results || kind == Node::Kind::kFence || !statement.guard.empty() ||
        holds(names[i], ".")) {
      add(names[i], node.reads);
    }
  }
}

bool stays_in_line(const Statement& statement) {
  return statement.kind == Statement::Kind::kInstruction && !one_of(statement.name(), kLeaving);
}

// Inline assembly, such as that of half-precision arithmetic, comes in braces.
std::optional<Node> read_block(const Statement& open, Scanner& scanner) {
  constexpr int kLongestBlock = 32;
  Node node;
  std::vector<std::string_view> locals;
  Scanner ahead = scanner;
  for (int count = 0; count < kLongestBlock; ++count) {
    const Statement inner = next_statement(ahead);
    if (ahead.position() - open.text.data() > std::ptrdiff_t{kLongestInstruction}) break;
    if (inner.kind == Statement::Kind::kClose) {
      node.text = {open.text.begin(), inner.text.end()};
      scanner = ahead;
      return node;
    }
    if (inner.kind == Statement::Kind::kDirective && inner.name() == ".reg" &&
        !holds(inner.operands, "<")) {
      std::ranges::copy(identifiers_in(inner.operands), std::back_inserter(locals));
    } else if (stays_in_line(inner) && !inner.is("mma")) {
      add_instruction(inner, locals, node);
    } else {
      break;
    }
  }
  return std::nullopt;
}

struct Version {
  int writer = -1;
  std::vector<int> readers;  // one for each mention
};

}  // namespace

int Node::source_of(std::string_view name) const {
  const auto found = std::ranges::find(reads, whole_register(name));
  return found == reads.end() ? -1 : sources[found - reads.begin()];
}

std::vector<std::string_view> names_written(const Statement& instruction) {
  Scanner scanner(instruction.operands);
  if (scanner.peek_char() == '[') return {};
  int depth = 0;
  for (std::string_view token; !(token = scanner.next()).empty() && (token != "," || depth > 0);)
    depth += static_cast<int>(one_of(token, "{|(")) - static_cast<int>(one_of(token, "}|)"));
  return identifiers_in({instruction.operands.begin(), scanner.position()});
}

std::optional<Node> read_node(const Statement& first, Scanner& scanner) {
  if (first.kind == Statement::Kind::kOpen) return read_block(first, scanner);
  Node node{.text = first.text};
  if (first.kind == Statement::Kind::kDirective && first.opcode == ".loc") return node;
  if (!stays_in_line(first)) return std::nullopt;
  if (first.guard.empty()) node.statement = first;
  add_instruction(first, {}, node);
  return node;
}

void count_mentions(std::string_view text, Mentions& mentions) {
  Scanner scanner(text);
  for (std::string_view token; !(token = scanner.next()).empty();) {
    if (is_identifier(token)) ++mentions[whole_register(token)];
  }
}

void link_nodes(std::vector<Node>& line, const Mentions& mentions) {
  std::unordered_map<std::string_view, Version> versions;
  int fence = -1;
  std::vector<int> loads;  // since that fence
  for (int at = 0; at < std::ssize(line); ++at) {
    Node& node = line[at];
    for (const std::string_view name : node.reads) {
      Version& version = versions[name];
      node.sources.push_back(version.writer);
      version.readers.push_back(at);
      if (version.writer < 0) continue;
      std::vector<int>& readers = line[version.writer].readers;
      if (readers.empty() || readers.back() != at) readers.push_back(at);
    }
    for (const std::string_view name : node.writes) {
      const Version old = std::exchange(versions[name], {at});
      std::ranges::copy(old.readers, std::back_inserter(node.after));
      node.after.push_back(old.writer);
    }
    if (node.kind != Node::Kind::kArithmetic) node.after.push_back(fence);
    if (node.kind == Node::Kind::kLoad) loads.push_back(at);
    if (node.kind == Node::Kind::kFence) {
      std::ranges::copy(std::exchange(loads, {}), std::back_inserter(node.after));
      fence = at;
    }
    std::erase_if(node.after, [&](int other) { return other < 0 || other == at; });
  }
  for (const auto& [name, last] : versions) {
    if (last.writer < 0) continue;
    // Unless those are all of its mentions, which is how compilers write most values.
    if (mentions.at(name) != 1 + std::ssize(last.readers)) line[last.writer].escapes = true;
  }
}

}  // namespace gpushim::ptx::matrix
