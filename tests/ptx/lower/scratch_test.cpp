// In the interpreter an unset predicate is true, and a compare-and-swap loop recovers from a wrong
// first guess, so results do not show every register that a replacement forgets to set.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/text.hpp"
#include "ptx/instruction.hpp"
#include "ptx/support.hpp"

namespace gpushim::ptx {
namespace {

// The first scratch register that is read above every instruction that writes it, or nothing.
std::string_view read_before_written(std::string_view text) {
  struct Register {
    std::string_view name;
    bool written = false;
  };
  std::vector<Register> declared;
  std::vector<std::size_t> scopes;
  const auto find = [&](std::string_view name) -> Register* {
    const auto found = std::ranges::find(declared.rbegin(), declared.rend(), name, &Register::name);
    return found == declared.rend() ? nullptr : &*found;
  };
  Scanner scanner(text.substr(text.find('{')));
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (s.kind == Statement::Kind::kOpen) scopes.push_back(declared.size());
    if (s.kind == Statement::Kind::kClose) {
      declared.resize(scopes.back());
      scopes.pop_back();
    }
    std::vector<std::string_view> names = identifiers_in(s.operands);
    for (const std::string_view name : names) {
      if (s.is(".reg") && name.starts_with("%g")) declared.push_back({name});
    }
    if (s.kind != Statement::Kind::kInstruction || names.empty()) continue;
    const std::string first = split_operands(s.operands).front();
    const std::size_t results = first.starts_with('[') ? 0 : identifiers_in(first).size();
    names.push_back(s.guard);
    for (std::size_t i = names.size(); i-- > 0;) {
      Register* scratch = find(names[i]);
      if (scratch == nullptr) continue;
      if (i >= results && !scratch->written) return scratch->name;
      scratch->written = true;
    }
  }
  return {};
}

TEST(Scratch, IsWrittenBeforeItIsRead) {
  std::vector<Form> forms = read_forms();
  forms.push_back({"shfl.up.b32 %r0, %r1, 1, 0;", 70});
  for (const Form& form : forms) {
    const std::string text = fmt::format("{}{}", kFormsPreamble, kernel("k", form.text));
    for (const int sm : {form.lowest_sm, 80}) {
      EXPECT_EQ(read_before_written(lowered(text, sm).text), "") << form.text;
    }
  }
}

TEST(Scratch, JudgeNamesAnUnsetGuardAndAnUnsetSource) {
  EXPECT_EQ(read_before_written("{ .reg .pred %g0p; @%g0p bra on; }"), "%g0p");
  EXPECT_EQ(read_before_written("{ .reg .b32 %g0r; add.u32 %g0r, %g0r, 1; }"), "%g0r");
  EXPECT_EQ(read_before_written("{ .reg .b32 %g0r; mov.u32 %g0r, 1; st.u32 [x], %g0r; }"), "");
}

}  // namespace
}  // namespace gpushim::ptx
