#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/limits.hpp"
#include "ptx/lower/emitter.hpp"
#include "ptx/lower/outcome.hpp"
#include "ptx/lower/registers.hpp"
#include "ptx/lower/rulebook.hpp"
#include "ptx/lower/shape.hpp"
#include "ptx/module.hpp"

namespace gpushim::ptx {

// What rewriting one symbol's own text brought to light.
struct Notes {
  std::optional<Refusal> refusal;
  bool griddepcontrol_removed = false;
  bool parameters_copied = false;
  std::set<std::string> slow;
  std::set<std::string> helpers;
  Families families = 0;
};

struct Helper {
  std::string name;
  std::string text;
  Notes notes;
};

// Applies the rules to functions, copying everything else through.
class Rewriter {
 public:
  explicit Rewriter(const Dialect& dialect) : dialect_(dialect), rulebook_(dialect) {}

  // Appends the item to `out`. After a refusal, what was appended is incomplete.
  void rewrite(const Symbol& symbol, const Item& item, Notes& notes, std::string& out);
  void rewrite_module_directive(std::string_view directive, std::string& out) const;

  // Those that rules asked for, each after the ones that it calls.
  const std::vector<Helper>& helpers() const { return helpers_; }
  // If so, it has stopped replacing instructions, and nothing that it wrote may be used.
  bool grew_too_much() const { return growth_ > kMostGrowth; }

 private:
  // Where text goes. `depth` counts the replacements that it lies within.
  struct Sink {
    Notes& notes;
    std::string& out;
    int depth = 0;
  };

  struct LoweredShape {
    Stencil stencil;
    Notes notes;
  };

  void rewrite_function(std::string_view head, std::string_view body, const Sink& sink);
  void rewrite_statements(std::string_view text, const Sink& sink);
  bool replace_by_shape(const Statement& statement, const Rule& rule, const Sink& sink);
  void replace(const Statement& statement, const Rule& rule, const Sink& sink);
  void place(const Statement& statement, std::string_view replacement, const Sink& sink);
  void require(const Replacement::Function& wanted, const Sink& sink);

  Dialect dialect_;
  Rulebook rulebook_;
  Registers registers_;
  std::vector<Helper> helpers_;
  Shape shape_;  // kept for its memory
  std::unordered_map<std::string, LoweredShape> shapes_;
  std::size_t shape_bytes_ = 0;
  std::size_t growth_ = 0;
  int replacements_ = 0;  // for the instruction at hand
};

}  // namespace gpushim::ptx
