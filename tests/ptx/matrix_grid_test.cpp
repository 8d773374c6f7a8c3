// Generated kernels with grids and chains of mma, lowered, against the interpreter's own mma. All
// elements are -1, 0 or 1, so sums are exact in any order.
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "base/text.hpp"
#include "ptx/lower/emitter.hpp"
#include "simgpu/interp/device.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using Names = std::vector<std::string>;

struct GridForm {
  std::string_view text;
  int a_words, b_words, sum_words;
  std::uint32_t one, minus_one;
  int bits;
};

constexpr GridForm kGridForms[] = {
    {"m16n8k16.row.col.f32.f16.f16.f32", 4, 2, 4, 0x3c00, 0xbc00, 16},
    {"m16n8k16.row.col.f16.f16.f16.f16", 4, 2, 2, 0x3c00, 0xbc00, 16},
    {"m16n8k8.row.col.f32.f16.f16.f32", 2, 1, 4, 0x3c00, 0xbc00, 16},
    {"m16n8k16.row.col.f32.bf16.bf16.f32", 4, 2, 4, 0x3f80, 0xbf80, 16},
    {"m16n8k8.row.col.f32.tf32.tf32.f32", 4, 2, 4, 0x3f800000, 0xbf800000, 32},
    {"m16n8k32.row.col.s32.s8.s8.s32", 4, 2, 4, 1, 0xff, 8},
    {"m8n8k16.row.col.s32.s8.s8.s32", 1, 1, 2, 1, 0xff, 8},
};
constexpr int kTileWords = 2048;
constexpr int kMostOutputs = 512;

// One warp runs some products twice, between which other statements may come anywhere.
class GridKernel {
 public:
  explicit GridKernel(unsigned seed)
      : random_(seed), form_(kGridForms[seed % std::size(kGridForms)]) {
    rows_ = one_of_these({1, 1, 2, 3, 5});
    columns_ = rows_ > 2 ? one_of_these({1, 2, 4}) : one_of_these({1, 2, 3, 4, 6, 8, 10});
    noise_ = one_of_these({0, 0, 3, 15});
    reuse_ = one_of_these({0, 0, 30, 100});
    for (int i = 0; i < rows_ * columns_; ++i) sums_.push_back(fresh(form_.sum_words));
    for (int i = 0; i < rows_; ++i) a_.push_back(fresh(form_.a_words));
    for (int i = 0; i < columns_; ++i) b_.push_back(fresh(form_.b_words));
    for (const std::string& name : all_names()) add("mov.b32 {}, 0;", name);
    const Names carried = all_names();
    add("again: mad.lo.u32 %moving, %round, 16, %other;");
    for (int phase = below(2); phase >= 0; --phase) add_chain();
    const Names last = all_names();
    // Otherwise these are written once and read by products alone, as a compiler's are.
    const std::size_t kept = chance(50) ? last.size() : sums_.size() * form_.sum_words;
    for (std::size_t i = 0; i < kept; ++i) add("mov.b32 {}, {};", carried[i], last[i]);
    add("add.u32 %round, %round, 1; setp.lt.u32 %more, %round, 2; @%more bra again;");
    for (const std::string& name : carried) output(name);
    output("%seen");
  }

  std::string text() const {
    return fmt::format(R"({}.visible .entry k(.param .u64 in, .param .u64 out) {{
      .shared .align 16 .b32 tile[{}];
      .reg .b32 %v<{}>, %lane, %base, %row, %other, %moving, %own, %round, %seen, %t;
      .reg .b64 %in, %out, %w, %generic;
      .reg .pred %more, %odd;
      ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
      mov.u32 %lane, %tid.x; mov.u32 %base, tile; mov.u32 %seen, 0;
      mad.lo.u32 %own, %lane, 4, %base;
      mad.wide.u32 %in, %lane, 4, %in; mad.wide.u32 %out, %lane, 4, %out;
      mov.u32 %round, 0;
      fill:
      mad.wide.u32 %w, %round, 128, %in; ld.global.b32 %t, [%w];
      mad.lo.u32 %row, %round, 128, %own; st.shared.b32 [%row], %t;
      add.u32 %round, %round, 1; setp.lt.u32 %more, %round, {}; @%more bra fill;
      bar.sync 0;
      mov.u32 %round, 0;
      and.b32 %t, %lane, 1; setp.ne.u32 %odd, %t, 0;
      xor.b32 %t, %lane, 21; mad.lo.u32 %row, %t, 48, %base;
      cvt.u64.u32 %generic, %row; cvta.shared.u64 %generic, %generic;
      mad.lo.u32 %other, %lane, 16, %base;
      {}{}ret;
      }})",
                       kHeader, kTileWords, names_, kTileWords / 32, hoisted_, body_);
  }

  std::vector<std::uint32_t> input() {
    std::vector<std::uint32_t> words(kTileWords);
    for (std::uint32_t& word : words) {
      for (int bit = 0; bit < 32; bit += form_.bits)
        word |= one_of_these<std::uint32_t>({0, form_.one, form_.minus_one}) << bit;
    }
    return words;
  }

 private:
  int below(int count) { return static_cast<int>(random_() % count); }
  bool chance(int percent) { return below(100) < percent; }
  template <typename T>
  T one_of_these(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }
  template <typename... Values>
  void add(fmt::format_string<Values...> text, Values&&... values) {
    (body_ += fmt::format(text, std::forward<Values>(values)...)) += '\n';
  }

  Names fresh(int count) {
    Names names;
    for (int i = 0; i < count; ++i) names.push_back(fmt::format("%v{}", names_++));
    return names;
  }

  // New registers for a fragment, or its old ones again.
  void renew(Names& fragment) {
    if (!chance(reuse_)) fragment = fresh(static_cast<int>(fragment.size()));
  }

  Names all_names() const {
    Names all;
    for (const auto* fragments : {&sums_, &a_, &b_}) {
      for (const Names& fragment : *fragments)
        all.insert(all.end(), fragment.begin(), fragment.end());
    }
    return all;
  }

  void output(const std::string& name) {
    add("st.global.b32 [%out+{}], {};", 128 * outputs_++, name);
  }

  // How one chain loads a side: each choice is a number that its steps share, most of the time.
  void load(std::vector<Names>& side, unsigned usual) {
    std::mt19937 choices(chance(noise_) ? random_() : usual);
    const bool transposed = form_.bits == 16 && choices() % 2 == 0;
    const unsigned how = choices() % 8;
    if (how == 0) return;
    Names words;
    for (Names& fragment : side) {
      renew(fragment);
      words.insert(words.end(), fragment.begin(), fragment.end());
    }
    std::string later;
    for (std::size_t first = 0, count = 0; first < words.size(); first += count) {
      count = std::bit_floor(std::min<std::size_t>(how == 1   ? 1
                                                   : how == 2 ? 2
                                                              : 4,
                                                   words.size() - first));
      Names some(&words[first], &words[first] + count);
      if (choices() % 2 == 0) std::swap(some[count / 2], some[(count - 1) / 2]);
      const int offset = 16 * below(256);
      const std::string opcode =
          fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}", count, transposed ? ".trans" : "");
      if (how == 1) {
        add("ld.shared.b32 {}, [%own+{}];", some[0], offset);
      } else if (how == 3) {
        add("{}.b16 {}, [%generic+{}];", opcode, braced(some), offset);
      } else if (how == 7) {
        // Some addresses stay as the first round left them.
        const std::string address = fresh(1)[0];
        const int label = names_++;
        if (chance(30)) add("setp.ne.u32 %more, %round, 0; @%more bra kept{};", label);
        add("add.s32 {}, %moving, {}; kept{}:", address, offset, label);
        later += fmt::format("{}.shared.b16 {}, [{}];\n", opcode, braced(some), address);
        continue;
      } else {
        const std::string address = how == 4 ? "%t" : how == 5 ? some[0] : fresh(1)[0];
        const bool is_hoisted = how == 6 && chance(80);
        (is_hoisted ? hoisted_ : body_) += fmt::format("add.s32 {}, {}, {};\n", address,
                                                       chance(noise_) ? "%other" : "%row", offset);
        add("{}.shared.b16 {}, [{}];", opcode, braced(some), address);
      }
      add_noise();
    }
    body_ += later;
  }

  void add_chain() {
    const unsigned loads[] = {static_cast<unsigned>(random_()), static_cast<unsigned>(random_())};
    const bool by_columns = chance(50);
    if (chance(40)) {
      const std::string zero = fresh(1)[0];
      add("mov.b32 {}, 0;", zero);
      for (Names& sum : sums_) {
        add("mad.lo.u32 %seen, %seen, 3, {};", sum[0]);
        renew(sum);
        for (const std::string& name : sum) add("mov.b32 {}, {};", name, zero);
      }
    }
    for (int step = below(5); step >= 0; --step) {
      load(a_, loads[0]);
      load(b_, loads[1]);
      if (chance(15)) add_store();
      for (int i = 0; i < rows_ * columns_; ++i) {
        const int row = by_columns ? i % rows_ : i / columns_;
        const int column = by_columns ? i / rows_ : i % columns_;
        if (chance(noise_)) continue;
        Names& sum = sums_[row * columns_ + column];
        const Names before = sum;
        const bool is_guarded = chance(noise_ / 3);
        if (is_guarded) add("setp.eq.u32 %more, %round, 0;");
        if (!is_guarded) renew(sum);
        add("{}mma.sync.aligned.{} {}, {}, {}, {};", is_guarded ? "@%more " : "", form_.text,
            braced(sum), braced(a_[row]), braced(b_[column]), braced(before));
        if (chance(noise_)) add("mad.lo.u32 %seen, %seen, 3, {};", before[0]);
        add_noise();
      }
    }
  }

  // Moves rows of the tile about, so that a load that comes too late or too early is seen.
  void add_store() {
    add("bar.sync 0;");
    for (int i = 0; i < 8; ++i) {
      add("ld.shared.b32 %t, [%own+{}]; st.shared.b32 [%own+{}], %t;", 128 * below(64),
          128 * below(44));
    }
    add("bar.sync 0;");
  }

  void add_noise() {
    if (!chance(noise_)) return;
    Names& factor = chance(50) ? a_[below(rows_)] : b_[below(columns_)];
    const std::string& word = factor[below(static_cast<int>(factor.size()))];
    const std::string& sum = sums_[below(rows_ * columns_)][below(form_.sum_words)];
    switch (below(8)) {
      case 0:
        return add("mad.lo.u32 %seen, %seen, 3, {};", chance(50) ? sum : word);
      case 1:
        return add("@%odd mov.b32 {}, 0;", chance(50) ? sum : word);
      case 2:
        return add("{{ .reg .b32 %t; add.u32 %t, {}, 1; xor.b32 %seen, %seen, %t; }}", sum);
      case 3:
        return add("place{}:", names_++);
      case 4:
        return add("shfl.sync.bfly.b32 {0}, {0}, 5, 31, -1;", chance(50) ? sum : word);
      case 5:
        return add("mov.b32 {}, 0;", chance(50) ? sum : word);
      case 6:
        return add("add.s32 %row, %row, 16;");
      default:
        return add_store();
    }
  }

  std::mt19937 random_;
  const GridForm& form_;
  int rows_ = 0, columns_ = 0;
  int noise_ = 0, reuse_ = 0;  // in percent
  std::vector<Names> sums_, a_, b_;
  std::string hoisted_, body_;
  int names_ = 0, outputs_ = 0;
};

std::vector<std::uint32_t> run_grid(const std::string& text, int sm,
                                    const std::vector<std::uint32_t>& input) {
  simgpu::interp::test::HostMemory memory;
  const auto program = simgpu::interp::Program::load({&text, 1}, sm, memory);
  if (!program) throw std::runtime_error(program.error().message);
  std::vector<std::uint32_t> output(std::size_t{32} * kMostOutputs);
  const std::uint64_t pointers[] = {memory.allocate(4 * input.size(), 256),
                                    memory.allocate(4 * output.size(), 256)};
  std::memcpy(reinterpret_cast<void*>(pointers[0]), input.data(), 4 * input.size());
  std::memset(reinterpret_cast<void*>(pointers[1]), 0, 4 * output.size());
  const auto fault =
      (*program)->run(0, {.block = {32, 1, 1}, .parameters = std::as_bytes(std::span(pointers))});
  if (fault) throw std::runtime_error(fault->message);
  std::memcpy(output.data(), reinterpret_cast<void*>(pointers[1]), 4 * output.size());
  return output;
}

// GRID_SEEDS=N runs more.
TEST(MatrixGrids, GiveTheResultsOfTheOriginal) {
  const char* asked = std::getenv("GRID_SEEDS");
  for (unsigned seed = 0; seed < (asked != nullptr ? std::stoul(asked) : 140); ++seed) {
    GridKernel kernel(seed);
    const std::string text = kernel.text();
    const std::vector<std::uint32_t> input = kernel.input();
    const std::vector<std::uint32_t> expected = run_grid(text, 120, input);
    for (const int sm : {70, std::array{50, 60, 61, 75}[seed % 4]}) {
      const Lowered result = lowered(text, sm);
      ASSERT_FALSE(result.kernels[0].refusal) << seed << ": " << result.kernels[0].refusal->reason;
      EXPECT_TRUE(run_grid(result.text, sm, input) == expected) << "seed " << seed << ", sm_" << sm;
    }
  }
}

TEST(MatrixGrids, AreCompiledByPtxas) {
  SKIP_WITHOUT_PTXAS();
  for (unsigned seed = 0; seed < 2 * std::size(kGridForms); ++seed) {
    const Lowered result = lowered(GridKernel(seed).text(), seed % 2 == 0 ? 60 : 70, {8, 0});
    EXPECT_EQ(ptxas_errors("12.0", result.text, result.target, {"-O0"}), "") << seed;
  }
}

}  // namespace
}  // namespace gpushim::ptx
