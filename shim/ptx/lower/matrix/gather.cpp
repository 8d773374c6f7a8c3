#include "ptx/lower/matrix/gather.hpp"

#include <cstring>
#include <utility>

#include "base/text.hpp"
#include "ptx/lower/matrix/addresses.hpp"
#include "ptx/lower/matrix/uniform_branches.hpp"
#include "ptx/lower/scratch.hpp"

namespace gpushim::ptx::matrix {
namespace {

// A longer one is cut, which bounds the memory that it takes.
constexpr std::size_t kLongestLine = 16384;

bool has_word(std::string_view text, std::string_view word) {
  return !text.empty() && memmem(text.data(), text.size(), word.data(), word.size()) != nullptr;
}

}  // namespace

std::optional<Gathered> gather_products(std::string_view head, std::string_view body,
                                        bool is_kernel, const Dialect& dialect,
                                        Registers& registers, std::size_t room) {
  if (dialect.arch.sm >= 80 || !has_word(body, "mma.")) return std::nullopt;
  std::string marked;
  if (is_kernel && dialect.arch.sm >= kFirstIndependentSm)
    body = marked = with_uniform_branches(body);
  Mentions mentions;
  count_mentions(head, mentions);
  count_mentions(body, mentions);
  const std::string prefix = scratch_prefix(fmt::format("{}{}", head, body));

  Addresses addresses(head, body);

  Gathered gathered;
  const char* copied = body.data();
  std::vector<Node> line;
  const auto end_line = [&] {
    if (line.empty()) return;
    const std::string_view text(line.front().text.begin(), line.back().text.end());
    std::vector<Node> nodes = std::exchange(line, {});
    addresses.follow(nodes);
    if (!has_word(text, "mma.") && !has_word(text, "ldmatrix.")) return;
    if (gathered.text.size() > room + (copied - body.data())) return;
    const auto written = write_line(std::move(nodes), mentions, dialect, registers, prefix);
    if (!written) return;
    gathered.text.append(copied, text.begin());
    copied = text.data() + text.size();
    gathered.text += written->text;
    gathered.is_slow |= written->is_slow;
  };
  Scanner scanner(body);
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (std::optional<Node> node = read_node(s, scanner)) {
      line.push_back(*std::move(node));
      if (line.size() == kLongestLine) end_line();
      continue;
    }
    end_line();
    if (s.kind == Statement::Kind::kOpen) registers.open_scope();
    if (s.kind == Statement::Kind::kClose) registers.close_scope();
    if (s.kind == Statement::Kind::kDirective && s.name() == ".reg") {
      Scanner declaration(s.text);
      registers.declare(declaration);
    }
  }
  if (copied == body.data()) return std::nullopt;
  gathered.text.append(copied, body.data() + body.size());
  return gathered;
}

}  // namespace gpushim::ptx::matrix
