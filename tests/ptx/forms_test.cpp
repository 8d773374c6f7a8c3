// NVIDIA's compiler as the judge of what the rules emit. Whether it computes the right values is
// tested in the simulator.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/text.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

// Several forms to a kernel and all kernels in one module, which is what ptxas is fastest at.
std::string module_of(const std::vector<Form>& forms) {
  constexpr std::size_t kPerKernel = 40;
  std::string text(kFormsPreamble);
  for (std::size_t first = 0; first < forms.size(); first += kPerKernel) {
    std::string body;
    for (std::size_t i = first; i < std::min(first + kPerKernel, forms.size()); ++i) {
      body += fmt::format("{}\n", forms[i].text);
    }
    text += kernel(fmt::format("k{}", first), body);
  }
  return text;
}

// The errors, each followed by the line that it is about.
std::string with_lines(const std::string& errors, std::string_view text) {
  std::vector<std::string_view> lines = {""};
  for (std::size_t end; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
    lines.push_back(text.substr(0, end));
  }
  std::string out;
  for (const std::string_view error : split(errors, '\n')) {
    const std::size_t at = error.find("line ") + 5;
    const auto line = parse_number<std::size_t>(error.substr(at, error.find(';') - at));
    out += fmt::format("{}  <- {}\n", error, line && *line < lines.size() ? lines[*line] : "");
  }
  return out;
}

TEST(PtxForms, AreValidAsWritten) {
  SKIP_WITHOUT_PTXAS();
  const std::vector<Form> forms = read_forms();
  EXPECT_GT(forms.size(), 1000);
  const std::string text = module_of(forms);
  EXPECT_EQ(with_lines(ptxas_errors("12.9", text, *Arch::parse("sm_100a")), text), "");
}

struct FormCase {
  int sm;
  Version ptx;
  std::string_view ptxas = "12.9";
  // What an old driver may refuse.
  std::vector<std::string_view> too_new = {};
};

void PrintTo(const FormCase& c, std::ostream* out) {
  *out << "sm_" << c.sm << "_ptx_" << c.ptx.text();
}

class PtxLoweredForms : public testing::TestWithParam<FormCase> {};

TEST_P(PtxLoweredForms, AreAcceptedByPtxas) {
  SKIP_WITHOUT_PTXAS();
  const FormCase& target = GetParam();
  std::vector<Form> forms = read_forms();
  std::erase_if(forms, [&](const Form& form) {
    const auto mentioned = [&](std::string_view word) { return form.text.find(word) != word.npos; };
    return form.lowest_sm > target.sm || std::ranges::any_of(target.too_new, mentioned);
  });
  const Lowered result = lowered(module_of(forms), target.sm, target.ptx);
  for (const Outcome& outcome : result.kernels) {
    EXPECT_FALSE(outcome.refusal) << outcome.refusal->instruction << ": "
                                  << outcome.refusal->reason;
  }
  EXPECT_EQ(result.target.sm, target.sm);
  EXPECT_EQ(with_lines(ptxas_errors(target.ptxas, result.text, result.target), result.text), "");
}

INSTANTIATE_TEST_SUITE_P(Gpus, PtxLoweredForms,
                         testing::Values(FormCase{50, {8, 8}}, FormCase{53, {8, 8}},
                                         FormCase{60, {9, 0}}, FormCase{61, {8, 8}},
                                         FormCase{70, {8, 8}}, FormCase{72, {8, 8}},
                                         FormCase{75, {8, 8}}, FormCase{80, {8, 8}},
                                         FormCase{86, {8, 8}}, FormCase{89, {8, 8}},
                                         FormCase{90, {8, 8}}, FormCase{120, {8, 8}}));

INSTANTIATE_TEST_SUITE_P(Drivers, PtxLoweredForms,
                         testing::Values(FormCase{60, {8, 0}, "12.0"}, FormCase{70, {8, 0}, "12.0"},
                                         FormCase{89, {8, 0}, "12.0"},
                                         FormCase{90, {8, 0}, "12.0", {"tensormap::generic"}},
                                         FormCase{75, {6, 3}, "12.0", {"alias"}},
                                         FormCase{80, {7, 0}, "12.0", {"alias", "parity"}},
                                         FormCase{86, {7, 4}, "12.0", {"alias"}},
                                         FormCase{90, {7, 8}, "12.0", {"proxy", ".cluster"}},
                                         FormCase{100, {8, 6}}));

}  // namespace
}  // namespace gpushim::ptx
