// wmma fragments are opaque, so these cases go from memory to memory.
#include "base/text.hpp"
#include "matrix_cases.hpp"
#include "matrix_model.hpp"

namespace gpushim::matrix_cases {
namespace {

constexpr int kWarps = std::size(kAllValues);
// Each warp has A, B, C and D, in slots of this size.
constexpr int kSlot = 2048;
constexpr int kWarpBytes = 4 * kSlot;
constexpr std::size_t kBytes = kWarps * kWarpBytes;

struct Form {
  int m, n, k;
  Arithmetic types;
  int sm;
  int a_words, b_words;
  // The product is f32, and the program converts it to types.d element by element.
  bool converts = false;
};

// A matrix in memory.
struct Storage {
  char role;
  std::string type;
  int rows, columns;
  bool row_major;
  bool padded;

  std::string layout() const { return row_major ? ".row" : ".col"; }
  int offset() const { return (role - 'a') * kSlot; }
  int stride() const { return (row_major ? columns : rows) + (padded ? 256 / bits_of(type) : 0); }
  std::size_t bit(int warp, int row, int column) const {
    return 8 * (warp * kWarpBytes + offset()) +
           bits_of(type) * (row_major ? row * stride() + column : column * stride() + row);
  }
};

// Negates a fragment register by register, as programs scale one.
std::string negate(const std::string& type, char kind, int first, int count) {
  std::string text;
  for (int i = first; i < first + count; ++i) {
    const std::string name = fmt::format("%{}{}", kind, i);
    text += type == "f16" ? fmt::format("xor.b32 {}, {}, 0x80008000;\n", name, name)
                          : fmt::format("neg.{} {}, {};\n", type, name, name);
  }
  return text;
}

std::string product_opcode(const Form& form, std::string_view layouts_and_shape) {
  const Arithmetic& types = form.types;
  const std::string modifier = types.modifier.empty() ? "" : "." + types.modifier;
  return fmt::format("wmma.mma{}.sync.aligned{}{}.{}{}.{}{}",
                     types.a == "b1" ? modifier + ".popc" : "", layouts_and_shape,
                     types.a == "f64" ? modifier : "", form.converts ? "f32" : types.d,
                     types.a == "f16" ? "" : fmt::format(".{}.{}", types.a, types.b), types.c,
                     types.modifier == "satfinite" ? modifier : "");
}

std::string kernel_body(const Form& form, std::span<const Storage> stored, std::string_view space,
                        std::string_view opcode, std::string_view shape) {
  const char kind = form.types.a == "f64" ? 'd' : 'r';
  const int sums = form.m * form.n / 32;
  const int counts[] = {form.a_words, form.b_words, form.types.c == "f16" ? sums / 2 : sums,
                        form.types.d == "f16" ? sums / 2 : sums};
  // D overlaps C.
  const int firsts[] = {0, 8, 16, 17};
  const bool shared = space.starts_with(".shared");
  const auto fragment = [&](int i) { return register_list(kind, firsts[i], counts[i]); };
  const auto access = [&](int i) {
    const Storage& matrix = stored[i];
    const std::string at = fmt::format("[{}+{}]",
                                       shared   ? "%r40"
                                       : i == 3 ? "%out"
                                                : "%in",
                                       matrix.offset());
    return fmt::format("mov.u32 %r41, {};\nwmma.{}{}.sync.aligned{}{}{}.{} {}, {}{};\n",
                       matrix.stride(), i == 3 ? "store." : "load.", matrix.role, matrix.layout(),
                       shape, space, matrix.type, i == 3 ? at : fragment(i),
                       i == 3 ? fragment(i) : at,
                       !matrix.padded ? ""
                       : i == 0       ? fmt::format(", {}", matrix.stride())
                                      : ", %r41");
  };
  std::string text = "shr.u32 %r42, %thread, 5;\n";
  if (shared) {
    text += fmt::format(
        ".shared .align 256 .b8 tile[{}];\n"
        "{}mov.u32 %r40, tile;\n"
        "mad.lo.u32 %r40, %r42, {}, %r40;\n",
        kBytes, copy_tile(true, "%in", kBytes, 32 * kWarps), kWarpBytes);
  } else {
    for (const char* base : {"%in", "%out"}) {
      text += fmt::format("mad.wide.u32 {}, %r42, {}, {};\n", base, kWarpBytes, base);
    }
  }
  text += fmt::format("{}{}{}{}{} {}, {}, {}, {};\n", access(0), access(1), access(2),
                      negate(form.types.c, kind, firsts[2], counts[2]), opcode,
                      form.converts ? register_list(kind, firsts[3], sums) : fragment(3),
                      fragment(0), fragment(1), fragment(2));
  for (int i = 0; form.converts && i < counts[3]; ++i) {
    text += fmt::format(
        "cvt.rn.f16.f32 %h0, %r{};\ncvt.rn.f16.f32 %h1, %r{};\nmov.b32 %r{}, {{%h0,%h1}};\n",
        firsts[3] + 2 * i, firsts[3] + 2 * i + 1, firsts[3] + i);
  }
  return text + access(3) + (shared ? copy_tile(false, "%out", kBytes, 32 * kWarps) : "");
}

void store(const Matrix& matrix, const Storage& storage, int warp, Bytes& bytes) {
  const int bits = bits_of(storage.type);
  for (int row = 0; row < matrix.rows; ++row) {
    for (int column = 0; column < matrix.columns; ++column) {
      std::uint64_t value = matrix.at(row, column);
      // The kernel negates C.
      if (storage.role == 'c') value = storage.type == "s32" ? -value : value ^ 1ULL << (bits - 1);
      put_bits(bytes, storage.bit(warp, row, column), bits, value);
    }
  }
}

// `variant` chooses the layouts, and `serial` the state space and the strides.
Case make_case(const Form& form, int variant, std::size_t serial, std::mt19937_64& random) {
  constexpr std::string_view kSpaces[] = {"", ".global", ".shared"};
  const std::string_view space = kSpaces[serial % 3];
  const bool padded = serial % 5 != 0;
  const bool sub_byte = bits_of(form.types.a) < 8;
  const Storage stored[] = {
      {'a', form.types.a, form.m, form.k, sub_byte || variant % 2 == 0, padded},
      {'b', form.types.b, form.k, form.n, !sub_byte && variant / 2 == 0, padded},
      {'c', form.types.c, form.m, form.n, variant % 2 == 0, padded},
      {'d', form.types.d, form.m, form.n, variant / 2 == 0, padded}};
  Bytes input(kBytes);
  std::vector<Problem> problems;
  for (int warp = 0; warp < kWarps; ++warp) {
    const Problem& problem = problems.emplace_back(
        random_problem(form.types, form.m, form.n, form.k, kAllValues[warp], random));
    store(problem.a, stored[0], warp, input);
    store(problem.b, stored[1], warp, input);
    store(problem.c, stored[2], warp, input);
  }
  const auto check = [problems,
                      d = stored[3]](std::span<const std::uint8_t> output) -> std::string {
    for (int warp = 0; warp < kWarps; ++warp) {
      for (int i = 0; i < d.rows * d.columns; ++i) {
        const int row = i / d.columns, column = i % d.columns;
        const std::string error = problems[warp].judge(
            row, column, get_bits(output, d.bit(warp, row, column), bits_of(d.type)));
        if (!error.empty())
          return fmt::format("warp {}, row {}, column {}: {}", warp, row, column, error);
      }
    }
    return {};
  };
  const std::string shape = fmt::format(".m{}n{}k{}", form.m, form.n, form.k);
  const std::string opcode = product_opcode(form, stored[0].layout() + stored[1].layout() + shape);
  const std::string name = fmt::format("{}{} sums{}{}{}", opcode, form.converts ? " converted" : "",
                                       stored[2].layout(), stored[3].layout(), space);
  return {name,
          form.sm,
          module_text(form.sm, {7, 1}, kernel_body(form, stored, space, opcode, shape)),
          32 * kWarps,
          input,
          kBytes,
          check};
}

std::vector<Form> forms() {
  std::vector<Form> all = {
      {16, 16, 8, {"f32", "tf32", "tf32", "f32"}, 80, 4, 4},
      {8, 8, 4, {"f64", "f64", "f64", "f64"}, 80, 1, 1},
      {8, 8, 4, {"f64", "f64", "f64", "f64", "rp"}, 80, 1, 1},
      {8, 8, 32, {"s32", "s4", "s4", "s32", "satfinite"}, 75, 1, 1},
      {8, 8, 32, {"s32", "u4", "u4", "s32"}, 75, 1, 1},
      {8, 8, 128, {"s32", "b1", "b1", "s32", "xor"}, 75, 1, 1},
      {8, 8, 128, {"s32", "b1", "b1", "s32", "and"}, 80, 1, 1},
      {16, 16, 16, {"f16", "f16", "f16", "f32"}, 70, 8, 8},
      {16, 16, 16, {"f32", "f16", "f16", "f16"}, 70, 8, 8},
      {16, 16, 16, {"s32", "u8", "u8", "s32", "satfinite"}, 72, 2, 2},
      // The manual leaves this undefined, but programs for sm_75 and later rely on it.
      {16, 16, 16, {"f16", "f16", "f16", "f32"}, 75, 8, 8, true},
  };
  for (const int m : {8, 16, 32}) {
    const int n = 256 / m;
    all.push_back({m, n, 16, {"f32", "f16", "f16", "f32"}, 70, 8, 8});
    all.push_back({m, n, 16, {"f16", "f16", "f16", "f16"}, 70, 8, 8});
    all.push_back({m, n, 16, {"f32", "bf16", "bf16", "f32"}, 80, m / 4, n / 4});
    all.push_back({m, n, 16, {"s32", "s8", "s8", "s32"}, 72, m / 8, n / 8});
  }
  return all;
}

}  // namespace

std::vector<Case> wmma_cases() {
  std::mt19937_64 random(3);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Case> cases;
  for (const Form& form : forms()) {
    for (int variant = 0; variant < 4; ++variant) {
      cases.push_back(make_case(form, variant, cases.size(), random));
    }
  }
  return cases;
}

}  // namespace gpushim::matrix_cases
