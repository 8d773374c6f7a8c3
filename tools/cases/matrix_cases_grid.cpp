// A warp's part of a GEMM as compilers write it: a grid of mma for each step of k, fed by ldmatrix.
#include "base/text.hpp"
#include "matrix_cases.hpp"
#include "matrix_model.hpp"

namespace gpushim::matrix_cases {
namespace {

constexpr int kSteps = 3;
constexpr int kStepBytes = 32;  // of one line
constexpr int kLineBytes = kSteps * kStepBytes;

// A or B in the shared tile, as lines along k or, if transposed, across it.
struct Side {
  int start = 0, lines = 0;
  bool transposed = false;
  bool is_a = false;

  int end() const { return start + lines * kLineBytes; }

  int bit_of(int line, int k, int bits) const {
    return 8 * start + (transposed ? (k * lines + line) * bits : 8 * line * kLineBytes + k * bits);
  }

  // Sets `name` to the lane's row of the four matrices that start at line 0 and at k 0.
  std::string locate(std::string_view name) const {
    const int pitch = transposed ? 2 * lines : kLineBytes;
    const int next_line = transposed ? 16 : 8 * pitch;
    const int next_k = transposed ? 8 * pitch : 16;
    return fmt::format(
        "mov.u32 {0}, tile;\n"
        "and.b32 %word, %thread, 7;\nmad.lo.u32 {0}, %word, {1}, {0};\n"
        "bfe.u32 %word, %thread, 3, 1;\nmad.lo.u32 {0}, %word, {2}, {0};\n"
        "bfe.u32 %word, %thread, 4, 1;\nmad.lo.u32 {0}, %word, {3}, {0};\n",
        name, pitch, is_a ? next_line : next_k, is_a ? next_k : next_line);
  }

  // Into registers from `first` on, four for each 16 lines.
  std::string load(std::string_view rows, int step, int first) const {
    std::string text;
    for (int line = 0; line < lines; line += 16) {
      text += fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [{}+{}];\n",
                          transposed ? ".trans" : "", register_list('v', first + line / 4, 4), rows,
                          bit_of(line, 16 * step, 16) / 8);
    }
    return text;
  }
};

Case grid_case(const Arithmetic& types, int m, int n, bool transposed, std::mt19937_64& random) {
  const int bits = bits_of(types.a);
  const int sum_bits = bits_of(types.d);
  const int k = 8 * kLineBytes / bits;
  const int tiles = m / 16 * n / 8;
  const int words = sum_bits / 8;  // of one tile in one lane
  const Side a{0, m, transposed, true};
  const Side b{a.end(), n, transposed, false};
  const Problem problem = random_problem(types, m, n, k, Values::kOrdinary, random);

  // Calls visit(row, column, bit) for each sum, where the lanes' registers lie one after another.
  const auto each_sum = [=](auto visit) {
    for (int i = 0; i < m * n; ++i) {
      const int lane = i / (4 * tiles), tile = i / 4 % tiles;
      visit(tile / (n / 8) * 16 + lane / 4 + (i & 2) * 4, tile % (n / 8) * 8 + lane % 4 * 2 + i % 2,
            i * sum_bits);
    }
  };
  const std::size_t sum_bytes = m * n * sum_bits / 8;
  Bytes input(b.end() + sum_bytes);
  for (int i = 0; i < k; ++i) {
    for (int row = 0; row < m; ++row)
      put_bits(input, a.bit_of(row, i, bits), bits, problem.a.at(row, i));
    for (int column = 0; column < n; ++column)
      put_bits(input, b.bit_of(column, i, bits), bits, problem.b.at(i, column));
  }
  each_sum([&](int row, int column, int bit) {
    put_bits(input, 8 * b.end() + bit, sum_bits, problem.c.at(row, column));
  });

  const std::string opcode = fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}.{}.{}.{}",
                                         k / kSteps, types.d, types.a, types.b, types.c);
  const int per_step = (m + n) / 4;
  std::string body = fmt::format(
      ".shared .align 16 .b8 tile[{0}];\n.reg .b32 %v<{1}>, %a, %b;\n{2}add.u64 %in, %in, "
      "{0};\n{3}{4}{5}",
      b.end(), kSteps * per_step, copy_tile(true, "%in", b.end(), 32),
      per_thread(true, "%in", 'r', 0, tiles * words), a.locate("%a"), b.locate("%b"));
  for (int step = 0; step < kSteps; ++step) {
    const int first_a = step * per_step, first_b = first_a + m / 4;
    body += a.load("%a", step, first_a) + b.load("%b", step, first_b);
    for (int tile = 0; tile < tiles; ++tile) {
      body +=
          fmt::format("{0} {1}, {2}, {3}, {1};\n", opcode, register_list('r', tile * words, words),
                      register_list('v', first_a + tile / (n / 8) * 4, 4),
                      register_list('v', first_b + tile % (n / 8) * 2, 2));
    }
  }
  body += per_thread(false, "%out", 'r', 0, tiles * words);

  const auto check = [=](std::span<const std::uint8_t> output) {
    std::string wrong;
    each_sum([&](int row, int column, int bit) {
      const std::string verdict = problem.judge(row, column, get_bits(output, bit, sum_bits));
      if (wrong.empty() && !verdict.empty())
        wrong = fmt::format("row {}, column {}: {}", row, column, verdict);
    });
    return wrong;
  };
  return {fmt::format("{} over {} by {}{}", opcode, m, n, transposed ? ", transposed" : ""),
          80,
          module_text(80, {7, 0}, body),
          32,
          input,
          sum_bytes,
          check};
}

}  // namespace

std::vector<Case> grid_cases() {
  std::mt19937_64 random(4);  // NOLINT(bugprone-random-generator-seed)
  const Arithmetic kinds[] = {{"f32", "f16", "f16", "f32"},
                              {"f16", "f16", "f16", "f16"},
                              {"f32", "bf16", "bf16", "f32"},
                              {"s32", "s8", "u8", "s32"}};
  std::vector<Case> cases;
  for (const Arithmetic& types : kinds) {
    for (const int m : {16, 32}) {
      cases.push_back(grid_case(types, m, 32, false, random));
      if (types.d != "s32") cases.push_back(grid_case(types, m, 32, true, random));
    }
  }
  return cases;
}

}  // namespace gpushim::matrix_cases
