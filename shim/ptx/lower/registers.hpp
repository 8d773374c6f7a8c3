#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/scanner.hpp"

namespace gpushim::ptx {

struct RegisterType {
  int bits = 0;  // of one element; 1 for a predicate, 0 for what is not a register
  int vector = 1;
};

// The registers in scope at a point of a function.
class Registers {
 public:
  void open_scope() { scopes_.push_back(undo_.size()); }
  void close_scope();
  // Reads ".reg .b32 a, b<4>". The scanned text must last until its scope closes.
  void declare(Scanner& scanner);
  RegisterType type_of(std::string_view name) const;

 private:
  struct Entry {
    RegisterType type;
    std::size_t order = 0;  // the later declaration hides the earlier
  };
  using Table = std::unordered_map<std::string_view, Entry>;
  struct Change {
    Table* table;
    std::string_view name;
    std::optional<Entry> before;
  };

  Table plain_;
  Table numbered_;  // "%r" for "%r<20>"
  std::vector<Change> undo_;
  std::vector<std::size_t> scopes_;
};

}  // namespace gpushim::ptx
