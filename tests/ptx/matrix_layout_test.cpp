// Programs rely on which element a register of a wmma fragment holds. So these kernels take
// fragments from registers and show them, and must do lowered what they do on their own GPU.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>

#include "cases/matrix_model.hpp"
#include "simgpu/interp/device.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using matrix_cases::register_list;
using simgpu::interp::test::Words;
using testing::HasSubstr;
using testing::Not;

struct WmmaForm {
  int first_sm, m, n, k;
  std::string factor, d, c;

  int registers(int elements, std::string_view type) const {
    return elements * matrix_cases::bits_of(type) / 1024;
  }
  int factor_registers(int side) const { return factor == "f16" ? 8 : registers(side * k, factor); }
};

std::vector<WmmaForm> wmma_forms() {
  std::vector<WmmaForm> forms = {{80, 16, 16, 8, "tf32", "f32", "f32"}};
  for (const int m : {8, 16, 32}) {
    for (const char* d : {"f16", "f32"}) {
      for (const char* c : {"f16", "f32"}) forms.push_back({70, m, 256 / m, 16, "f16", d, c});
    }
    forms.push_back({72, m, 256 / m, 16, "s8", "s32", "s32"});
    forms.push_back({80, m, 256 / m, 16, "bf16", "f32", "f32"});
  }
  return forms;
}

// The memory has A, B, C and D, and then each lane's registers, in slots of this many words.
constexpr unsigned kSlotWords = 1024;

// Small whole numbers, whose sums are exact in every type.
std::uint32_t small_numbers(std::string_view type, std::mt19937_64& random) {
  if (type[0] == 's') return random();
  const std::uint32_t single = std::bit_cast<std::uint32_t>(1.0F + random() % 7);
  if (type.ends_with("32")) return single;
  const auto narrow = [&] {
    const std::uint32_t bits = std::bit_cast<std::uint32_t>(1.0F + random() % 7);
    return type == "bf16" ? bits >> 16 : (bits >> 13) - (112 << 10);
  };
  return narrow() << 16 | narrow();
}

// The product is of fragments that each lane has read by itself, so their repeats do not agree.
std::string showing_kernel(const WmmaForm& form, int sm, std::string_view a_order,
                           std::string_view b_order) {
  const std::string shape = fmt::format(".m{}n{}k{}", form.m, form.n, form.k);
  const int counts[] = {form.factor_registers(form.m), form.factor_registers(form.n),
                        form.registers(256, form.c), form.registers(256, form.d)};
  const auto fragment = [&](int i) { return register_list('r', 8 * i, counts[i]); };
  std::string text = fmt::format(R"(.version 7.8
.target sm_{}
.address_size 64
.visible .entry k(.param .u64 pointer) {{
  .reg .b32 %r<32>, %lane; .reg .b64 %all, %own;
  ld.param.u64 %all, [pointer]; mov.u32 %lane, %laneid; mad.wide.u32 %own, %lane, 128, %all;)",
                                 sm);
  const auto each_register = [&](int i, bool load) {
    for (int r = 8 * i; r < 8 * i + counts[i]; ++r) {
      text += load ? fmt::format("ld.b32 %r{}, [%own+{}];\n", r, 4 * (i * kSlotWords + r))
                   : fmt::format("st.b32 [%own+{}], %r{};\n", 4 * (4 * kSlotWords + r), r);
    }
  };
  for (int i = 0; i < 3; ++i) {
    text += fmt::format("wmma.load.{}.sync.aligned.{}{}.{}{}, [%all+{}];\n", "abc"[i],
                        i == 1 ? b_order : a_order, shape, i < 2 ? form.factor : form.c,
                        fragment(i), 4 * i * kSlotWords);
    each_register(i, false);
    each_register(i, true);
  }
  text += fmt::format("wmma.mma.sync.aligned.{}.{}{}.{}{}.{}{},{},{},{};\n", a_order, b_order,
                      shape, form.d,
                      form.factor == "f16" ? "" : fmt::format(".{}.{}", form.factor, form.factor),
                      form.c, fragment(3), fragment(0), fragment(1), fragment(2));
  each_register(3, false);
  return fmt::format("{}wmma.store.d.sync.aligned.{}{}.{} [%all+{}], {};\n}}\n", text, b_order,
                     shape, form.d, 12 * kSlotWords, fragment(3));
}

TEST(WmmaLayout, LoweredCodeHasTheFragmentsOfItsOwnTarget) {
  using simgpu::interp::test::run_kernel;
  std::mt19937_64 random(5);  // NOLINT(bugprone-random-generator-seed)
  constexpr int kGpus[] = {61, 70, 72, 75, 80};
  for (const WmmaForm& form : wmma_forms()) {
    const Words memory = simgpu::interp::test::tabulate(5 * kSlotWords, [&](unsigned i) {
      return small_numbers(i < 2 * kSlotWords ? form.factor : form.c, random);
    });
    for (const int source : kGpus) {
      for (int orders = 0; orders < 4 && source >= form.first_sm; ++orders) {
        const std::string text =
            showing_kernel(form, source, orders % 2 ? "row" : "col", orders / 2 ? "row" : "col");
        const Words expected = run_kernel(text, "k", 32, 1, memory, source);
        for (const int gpu : kGpus) {
          if (gpu >= source) continue;
          ASSERT_TRUE(run_kernel(lowered(text, gpu).text, "k", 32, 1, memory, gpu) == expected)
              << "on sm_" << gpu << ":\n"
              << text;
        }
      }
    }
  }
}

TEST(WmmaLayout, AWmmaStaysWhereTheGpuLaysItOutAsTheCodeExpects) {
  const WmmaForm halves{70, 16, 16, 16, "f16", "f32", "f32"};
  const WmmaForm bytes{72, 8, 32, 16, "s8", "s32", "s32"};
  const auto text = [](const WmmaForm& form, int source, int gpu) {
    return lowered(showing_kernel(form, source, "row", "col"), gpu).text;
  };
  EXPECT_THAT(text(halves, 72, 70), HasSubstr("wmma.mma"));
  EXPECT_THAT(text(halves, 90, 75), HasSubstr("wmma.mma"));
  EXPECT_THAT(text(halves, 70, 90), HasSubstr("wmma.mma"));
  EXPECT_THAT(text(halves, 75, 70), Not(HasSubstr("wmma.")));
  EXPECT_THAT(text(bytes, 75, 72), HasSubstr("wmma.mma"));
  EXPECT_THAT(text(bytes, 80, 75), HasSubstr("wmma.load.a"));
  EXPECT_THAT(text(bytes, 80, 75), Not(HasSubstr("wmma.mma")));
}

TEST(WmmaLayout, PtxasCompilesVoltasLayoutForPascal) {
  SKIP_WITHOUT_PTXAS();
  for (const auto& [d, c] : {std::pair{"f16", "f32"}, {"f32", "f16"}, {"f16", "f16"}}) {
    const Lowered result =
        lowered(showing_kernel({70, 32, 8, 16, "f16", d, c}, 70, "col", "col"), 60);
    EXPECT_EQ(ptxas_errors("12.9", result.text, result.target, {"-O0"}), "");
  }
}

}  // namespace
}  // namespace gpushim::ptx
