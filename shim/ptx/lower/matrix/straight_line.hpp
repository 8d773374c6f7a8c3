#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/scanner.hpp"

// Code without labels, branches or declarations, and the orders in which it may run.
namespace gpushim::ptx::matrix {

// An instruction, or a block of them in braces.
struct Node {
  // In order of how little it may move. A fence is whatever is not known to be one of the others.
  enum class Kind { kArithmetic, kLoad, kFence };

  std::string_view text;
  Statement statement;  // if it is one instruction with no guard
  Kind kind = Kind::kArithmetic;
  std::vector<std::string_view> reads, writes;

  // Of an ldmatrix: see addresses.hpp. Those with one base have addresses that differ as `offset`.
  int base = 0;
  std::uint32_t offset = 0;

  // These name nodes by their places in the line, and are set by link_nodes.
  std::vector<int> sources;  // what wrote each of `reads`; -1 if that came before the line
  std::vector<int> after;    // what must come first for any other reason
  std::vector<int> readers;  // without repeats
  bool escapes = false;      // whether code outside the line may read what it writes

  int source_of(std::string_view name) const;
};

// Those in its first operand, unless that is an address.
std::vector<std::string_view> names_written(const Statement& instruction);

// The node that starts with `first`, the statement that `scanner` has just read. Nothing, with
// `scanner` unmoved, if that statement ends a straight line.
std::optional<Node> read_node(const Statement& first, Scanner& scanner);

// How often a function names each register.
using Mentions = std::unordered_map<std::string_view, int>;
void count_mentions(std::string_view text, Mentions& mentions);

void link_nodes(std::vector<Node>& line, const Mentions& mentions);

}  // namespace gpushim::ptx::matrix
