#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "matrix_cases.hpp"

// Every replaced instruction but the matrix ones, in a small kernel with a model written from the
// PTX manual. The cases know nothing of what runs them. Their output must start as zeros.
namespace gpushim::cases {

using matrix_cases::Bytes;
using matrix_cases::Case;
using u64 = std::uint64_t;
using Random = std::mt19937_64;

// A case is made on demand, because an exhaustive one holds megabytes.
struct Recipe {
  std::string name;
  std::function<Case()> make;
  int lowest_sm = 50;  // below which the rewriter must refuse it
};
using Recipes = std::vector<Recipe>;

Recipes conversions();
Recipes arithmetic();
Recipes comparisons();
Recipes integers();
Recipes accesses();  // with hints, fences and copies
Recipes atomics();
Recipes barriers();
Recipes warps();
Recipes all_recipes();
// Not among those, since every GPU has them. Their machine code is of use to check lifting.
Recipes ordinary();
Recipes recipes_of(const std::vector<Case>& made);

// Two warps and half of a third.
inline constexpr unsigned kThreads = 80;

// Opcodes in the notation of forms.txt, and the first target that has them, such as "100a". A PTX
// version other than 8.8 follows it after a space.
struct Forms {
  std::string_view target;
  std::string_view pattern;
};
// "add<.rn|>.<f16|bf16>" gives four.
std::vector<std::string> spellings(std::string_view pattern);

// The words of an opcode, between its dots.
class Opcode {
 public:
  explicit Opcode(std::string text);
  const std::string& text() const { return text_; }
  const std::string& name() const { return words_.front(); }
  const std::string& from_end(std::size_t count) const { return words_.rbegin()[count]; }
  bool has(std::string_view word) const;
  // The first of the `choices`, which spaces separate, that it has. Empty if none.
  std::string_view which(std::string_view choices) const;
  int vector_size() const;

 private:
  std::string text_;
  std::vector<std::string> words_;
};

// Calls `add(target, opcode)` for each form.
void for_each_form(std::initializer_list<Forms> table,
                   const std::function<void(std::string_view, const Opcode&)>& add);

// A case without data or judge. `body` finds %thread, %in and %out set.
Case kernel_case(const std::string& name, std::string_view target, std::string_view body);
Random seeded_by(std::string_view name);
std::string replaced(std::string text, std::string_view from, std::string_view to);

}  // namespace gpushim::cases
