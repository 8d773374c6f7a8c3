// Fragment layouts are the formulas of the manual's "Matrix Fragments" sections, element by
// element. Its text leaves sparse metadata to figures; here it is as CUTLASS's ELayout has it.
#include <algorithm>

#include "base/text.hpp"
#include "matrix_cases.hpp"
#include "matrix_model.hpp"

namespace gpushim::matrix_cases {
namespace {

// One warp for each kind of values, and one in which the guard is false.
constexpr int kWarps = std::size(kAllValues) + 1;
constexpr int kThreads = 32 * kWarps;

struct Form {
  int m, k;
  Arithmetic types;
  int sm;
  Version version;
  std::string layouts = "row.col";
  std::string sparsity;
  int selector = 0;

  // The f16 m8n8k4 is four products.
  int products() const { return m == 8 && types.a == "f16" ? 4 : 1; }
  int product_of(int lane) const { return lane / 4 % products(); }
  int stored_k() const { return sparsity.empty() ? k : k / 2; }
  int word_bits() const { return types.a == "f64" ? 64 : 32; }
  // How many of a matrix's elements a lane has, and in how many registers.
  int share(int elements) const { return elements * products() / 32; }
  int words(int elements, std::string_view type) const {
    return share(elements) * bits_of(type) / word_bits();
  }
  std::string opcode() const {
    const std::string modifier = types.modifier.empty() ? "" : "." + types.modifier;
    return fmt::format("mma{}.sync.aligned.m{}n8k{}.{}.{}.{}.{}.{}{}{}", sparsity, m, k, layouts,
                       types.d, types.a, types.b, types.c, modifier,
                       types.a == "b1" ? ".popc" : "");
  }
};

struct Cell {
  int row, column;
};

// For a sparse A, the column counts stored elements.
Cell a_cell(const Form& form, int lane, int i) {
  const int group = lane >> 2, thread = lane % 4, high = lane < 16 ? 0 : 4;
  if (form.products() == 4) {
    return form.layouts.starts_with("row") ? Cell{thread + high, i} : Cell{i + high, thread};
  }
  switch (bits_of(form.types.a)) {
    case 1:
      return {group + (i & 32 ? 8 : 0), thread * 32 + (i & 31) + (i >= 64 ? 128 : 0)};
    case 4:
      return {group + (i & 8 ? 8 : 0), thread * 8 + (i & 7) + (i >= 16 ? 32 : 0)};
    case 8:
      return {group + (i & 4 ? 8 : 0), thread * 4 + (i & 3) + (i >= 8 ? 16 : 0)};
    case 16:
      return {group + (i & 2 ? 8 : 0), thread * 2 + (i & 1) + (i >= 4 ? 8 : 0)};
    default:
      return {group + (i % 2 ? 8 : 0), thread + (i % 2 ? i * 2 - 2 : i * 2)};
  }
}

Cell b_cell(const Form& form, int lane, int i) {
  const int thread = lane % 4, high = lane < 16 ? 0 : 4;
  if (form.products() == 4) {
    return form.layouts.ends_with("row") ? Cell{thread, i + high} : Cell{i, thread + high};
  }
  const int packed = form.word_bits() / bits_of(form.types.b);
  return {thread * packed + i % packed + i / packed * 4 * packed, lane >> 2};
}

Cell sum_cell(const Form& form, std::string_view type, int lane, int i) {
  if (form.products() == 1) return {(lane >> 2) + (i >= 2 ? 8 : 0), lane % 4 * 2 + (i & 1)};
  const int high = lane < 16 ? 0 : 4;
  if (type == "f16") return {lane % 4 + high, i};
  return {(lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)};
}

// Skips half of A, returns the other half, and says where it was in the lanes' `metadata`.
Matrix thin_out(const Form& form, Problem& problem, std::span<std::uint32_t> metadata,
                std::mt19937_64& random) {
  const int bits = bits_of(form.types.a);
  const int chunk_size = bits == 32 ? 2 : bits == 4 ? 8 : 4;
  const int chunks = form.k / chunk_size;
  Matrix stored{form.m, form.k / 2}, skipped{form.m, form.k};
  std::ranges::fill(skipped.cells, 1);
  for (int row = 0; row < form.m; ++row) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      int index[] = {0, 1, 2, 3};
      std::ranges::shuffle(index, random);
      if (bits == 32) index[1] = (index[0] &= 2) + 1;
      if (form.sparsity != ".sp") std::sort(index, index + 2);
      for (int i = 0; i < chunk_size / 2; ++i) {
        const int place = bits == 32  ? index[0] / 2
                          : bits == 4 ? 2 * index[i / 2] + i % 2
                                      : index[i];
        const int column = chunk * chunk_size + place;
        stored.at(row, chunk * chunk_size / 2 + i) = problem.a.at(row, column);
        skipped.at(row, column) = 0;
      }
      const int thread = bits >= 16 ? chunk / 4 : chunk / 8 * 2 + row / 8;
      const int shift = bits >= 16 ? chunk % 4 * 4 + row / 8 * 16 : chunk % 8 * 4;
      std::uint32_t& word = metadata[row % 8 * 4 + form.selector * chunks / 4 + thread];
      word = (word & ~(15U << shift)) | static_cast<std::uint32_t>(index[0] | index[1] << 2)
                                            << shift;
    }
  }
  problem.skipped = skipped;
  return stored;
}

// A thread's input is A, B, C and, if sparse, the metadata. Its output is D twice: from a guarded
// instruction, and from one that writes over its sources.
class MmaCase {
 public:
  explicit MmaCase(Form form)
      : form_(std::move(form)),
        a_(form_.words(form_.m * form_.stored_k(), form_.types.a)),
        b_(form_.words(form_.k * 8, form_.types.b)),
        c_(form_.words(form_.m * 8, form_.types.c)),
        d_(form_.words(form_.m * 8, form_.types.d)),
        inputs_(a_ + b_ + c_ + (form_.sparsity.empty() ? 0 : 1)) {}

  Case make(std::mt19937_64& random) {
    const int word_bytes = form_.word_bits() / 8;
    Bytes input(std::size_t{kThreads} * inputs_ * word_bytes);
    for (int warp = 0; warp < kWarps; ++warp) {
      for (int product = 0; product < form_.products(); ++product) {
        add_problem(warp, product, input, random);
      }
    }
    const std::string name =
        form_.opcode() +
        (form_.sparsity.empty() ? "" : fmt::format(" selector {}", form_.selector));
    return {name,     form_.sm, module_text(form_.sm, form_.version, body()),
            kThreads, input,    std::size_t{kThreads} * 2 * d_ * word_bytes,
            *this};
  }

  std::string operator()(std::span<const std::uint8_t> output) const {
    const int bits = bits_of(form_.types.d);
    const int count = form_.share(form_.m * 8);
    for (int thread = 0; thread < kThreads; ++thread) {
      const int warp = thread / 32, lane = thread % 32;
      const Problem& problem = problems_[warp * form_.products() + form_.product_of(lane)];
      for (int i = 0; i < count; ++i) {
        const std::uint64_t guarded = get_bits(output, (2 * thread * count + i) * bits, bits);
        const std::uint64_t aliased = get_bits(output, ((2 * thread + 1) * count + i) * bits, bits);
        const Cell cell = sum_cell(form_, form_.types.d, lane, i);
        std::string error = problem.judge(cell.row, cell.column, aliased);
        if (error.empty() && guarded != (warp == kWarps - 1 ? 0 : aliased)) {
          error = fmt::format("the guarded instruction left {}", hex(guarded));
        }
        if (!error.empty()) return fmt::format("thread {}, element {}: {}", thread, i, error);
      }
    }
    return {};
  }

 private:
  void add_problem(int warp, int product, Bytes& input, std::mt19937_64& random) {
    const Arithmetic& types = form_.types;
    Problem& problem = problems_.emplace_back(random_problem(
        types, form_.m, 8, form_.k, kAllValues[warp % std::size(kAllValues)], random));
    std::vector<std::uint32_t> metadata(32, 0xeeee4444);
    const Matrix a =
        form_.sparsity.empty() ? problem.a : thin_out(form_, problem, metadata, random);
    for (int lane = 0; lane < 32; ++lane) {
      if (form_.product_of(lane) != product) continue;
      std::size_t bit = std::size_t{1} * (32 * warp + lane) * inputs_ * form_.word_bits();
      const auto add = [&](const Matrix& matrix, std::string_view type, auto cell_of) {
        for (int i = 0; i < form_.share(matrix.rows * matrix.columns); ++i, bit += bits_of(type)) {
          const Cell cell = cell_of(i);
          put_bits(input, bit, bits_of(type), matrix.at(cell.row, cell.column));
        }
      };
      add(a, types.a, [&](int i) { return a_cell(form_, lane, i); });
      add(problem.b, types.b, [&](int i) { return b_cell(form_, lane, i); });
      add(problem.c, types.c, [&](int i) { return sum_cell(form_, types.c, lane, i); });
      if (!form_.sparsity.empty()) put_bits(input, bit, 32, metadata[lane]);
    }
  }

  std::string body() const {
    const char kind = form_.word_bits() == 64 ? 'd' : 'r';
    const std::string move = fmt::format("mov.b{} %{}", form_.word_bits(), kind);
    const std::string sources = fmt::format(
        ", {}, {}, {}{};\n", register_list(kind, 0, a_), register_list(kind, a_, b_),
        register_list(kind, a_ + b_, c_),
        form_.sparsity.empty() ? "" : fmt::format(", %r{}, 0x{}", inputs_ - 1, form_.selector));
    std::string text = per_thread(true, "%in", kind, 0, inputs_);
    for (int i = 0; i < d_; ++i) text += fmt::format("{}{}, 0;\n", move, 32 + i);
    text += fmt::format("setp.lt.u32 %p, %thread, {};\n@%p {} {}{}{} {}{}", kThreads - 32,
                        form_.opcode(), register_list(kind, 32, d_), sources, form_.opcode(),
                        register_list(kind, a_ - 1, d_), sources);
    for (int i = 0; i < d_; ++i)
      text += fmt::format("{}{}, %{}{};\n", move, 32 + d_ + i, kind, a_ - 1 + i);
    return text + per_thread(false, "%out", kind, 32, 2 * d_);
  }

  Form form_;
  int a_, b_, c_, d_, inputs_;  // counts of registers
  std::vector<Problem> problems_;
};

std::vector<Arithmetic> integers(int bits) {
  const std::string s = fmt::format("s{}", bits), u = fmt::format("u{}", bits);
  return {{"s32", s, s, "s32"},
          {"s32", s, s, "s32", "satfinite"},
          {"s32", u, u, "s32", "satfinite"},
          {"s32", s, u, "s32"},
          {"s32", u, s, "s32"}};
}

std::vector<Form> forms() {
  const std::vector<Arithmetic> f16 = {{"f32", "f16", "f16", "f32"}, {"f16", "f16", "f16", "f16"}};
  const std::vector<Arithmetic> bf16 = {{"f32", "bf16", "bf16", "f32"}};
  const std::vector<Arithmetic> tf32 = {{"f32", "tf32", "tf32", "f32"}};
  const std::vector<Arithmetic> fp8 = {{"f32", "e4m3", "e4m3", "f32"},
                                       {"f32", "e5m2", "e5m2", "f32"},
                                       {"f32", "e4m3", "e5m2", "f32"}};
  const std::vector<Arithmetic> fp8_to_f16 = {{"f16", "e4m3", "e4m3", "f16"},
                                              {"f16", "e4m3", "e5m2", "f16"}};
  const std::vector<Arithmetic> b1 = {{"s32", "b1", "b1", "s32", "xor"}};
  const std::vector<Arithmetic> b1_and = {{"s32", "b1", "b1", "s32", "and"}};
  std::vector<Arithmetic> f64;
  for (const char* rounding : {"", "rm", "rp"})
    f64.push_back({"f64", "f64", "f64", "f64", rounding});

  std::vector<Form> all;
  const auto dense = [&](const std::vector<Arithmetic>& choices, int m,
                         std::initializer_list<int> ks, int sm, Version version = {7, 8}) {
    for (const int k : ks) {
      for (const Arithmetic& types : choices) all.push_back({m, k, types, sm, version});
    }
  };
  dense(f16, 16, {8}, 75);
  dense(f16, 16, {16}, 80);
  dense(bf16, 16, {8, 16}, 80);
  dense(tf32, 16, {4, 8}, 80);
  dense(f64, 8, {4}, 80);
  dense(f64, 16, {4, 8, 16}, 90);
  dense(integers(8), 8, {16}, 75);
  dense(integers(8), 16, {16, 32}, 80);
  dense(integers(4), 8, {32}, 75);
  dense(integers(4), 16, {32, 64}, 80);
  dense(b1, 8, {128}, 75);
  dense(b1, 16, {128, 256}, 80);
  dense(b1_and, 8, {128}, 80);
  dense(b1_and, 16, {128, 256}, 80);
  dense(fp8, 16, {32}, 89, {8, 4});
  dense(fp8, 16, {16}, 89, {8, 7});
  dense(fp8_to_f16, 16, {16, 32}, 89, {8, 7});
  for (const char* layouts : {"row.col", "row.row", "col.col", "col.row"}) {
    for (const Arithmetic& types : {f16[0], f16[1], {"f32", "f16", "f16", "f16"}}) {
      all.push_back({8, 4, types, 70, {6, 4}, layouts});
    }
  }

  // Each type meets both variants, and each shape all of its selectors.
  const auto sparse = [&](const std::vector<Arithmetic>& choices, int k, int selectors,
                          int sm = 80) {
    const int count = static_cast<int>(choices.size());
    for (int i = 0; i < std::max(2 * count, selectors); ++i) {
      const char* variant = i / count % 2 == 0 ? ".sp::ordered_metadata" : ".sp";
      all.push_back({16, k, choices[i % count], sm, {8, 5}, "row.col", variant, i % selectors});
    }
  };
  sparse(f16, 16, 4);
  sparse(f16, 32, 2);
  sparse(bf16, 16, 4);
  sparse(bf16, 32, 2);
  sparse(tf32, 8, 4);
  sparse(tf32, 16, 2);
  sparse(integers(8), 32, 2);
  sparse(integers(8), 64, 1);
  sparse(integers(4), 64, 2);
  sparse(integers(4), 128, 1);
  sparse(fp8, 64, 1, 89);
  return all;
}

}  // namespace

Case sparse_fp8_to_f16_case() {
  std::mt19937_64 random(4);  // NOLINT(bugprone-random-generator-seed)
  const Arithmetic types = {"f16", "e4m3", "e4m3", "f16"};
  return MmaCase({16, 64, types, 120, {8, 7}, "row.col", ".sp::ordered_metadata"}).make(random);
}

std::vector<Case> mma_cases() {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Case> cases;
  for (const Form& form : forms()) cases.push_back(MmaCase(form).make(random));
  return cases;
}

}  // namespace gpushim::matrix_cases
