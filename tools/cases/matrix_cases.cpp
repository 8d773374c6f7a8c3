#include "matrix_cases.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "matrix_model.hpp"

namespace gpushim::matrix_cases {
namespace {

// The guard is false in the last warp.
constexpr int kThreads = 96;
constexpr int kActive = 64;
constexpr int kRowBytes = 16;
constexpr std::size_t kTileBytes = kThreads * kRowBytes;
constexpr std::string_view kGuard = "setp.ge.u32 %p, %thread, 64;\n@!%p ";

Bytes random_bytes(std::size_t size, std::mt19937_64& random) {
  Bytes bytes(size);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
  return bytes;
}

auto equal_to(Bytes expected) {
  return [expected = std::move(expected)](std::span<const std::uint8_t> output) -> std::string {
    const auto at = std::ranges::mismatch(expected, output).in1;
    return at == expected.end() ? "" : fmt::format("byte {} is wrong", at - expected.begin());
  };
}

struct Cell {
  int row, column;
};

Cell cell_of(int thread, int element, bool transposed) {
  const Cell cell = {thread % 32 / 4, thread % 4 * 2 + element};
  return transposed ? Cell{cell.column, cell.row} : cell;
}

// The input is the tile, four registers for each thread, and the place of each thread's row.
Case memory_case(bool load, int count, bool transposed, std::string_view space,
                 std::mt19937_64& random) {
  Bytes input = random_bytes(2 * kTileBytes + 4 * kThreads, random);
  std::vector<int> rows(kThreads);
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::shuffle(rows, random);
  for (int thread = 0; thread < kThreads; ++thread) {
    put_bits(input, 16 * kTileBytes + 32 * thread, 32, rows[thread] * kRowBytes);
  }
  const auto unchanged = input.begin() + (load ? kTileBytes : 0);
  Bytes expected(unchanged, unchanged + kTileBytes);
  for (int thread = 0; thread < kActive; ++thread) {
    for (int i = 0; i < 2 * count; ++i) {
      const Cell cell = cell_of(thread, i % 2, transposed);
      const int in_tile = 16 * (8 * rows[thread / 32 * 32 + i / 2 * 8 + cell.row] + cell.column);
      const int in_registers = 16 * (8 * thread + i);
      put_bits(expected, load ? in_registers : in_tile, 16,
               get_bits(input, load ? in_tile : 8 * kTileBytes + in_registers, 16));
    }
  }

  const std::string opcode =
      fmt::format("{}matrix.sync.aligned.m8n8.x{}{}{}.b16", load ? "ld" : "st", count,
                  transposed ? ".trans" : "", space);
  // In a load from .shared, the address is in a register that is written.
  const bool aliased = load && space == ".shared";
  const std::string address = aliased ? "[%r0+-32]" : "[%d0+-32]";
  const std::string registers = register_list('r', 0, count);
  const std::string body = fmt::format(
      ".shared .align 16 .b8 tile[{}];\n"
      "{}add.u64 %in, %in, {};\n"
      "{}add.u64 %in, %in, {};\n"
      "{}{}.u64 %d0, tile;\n"
      "add.u32 %r4, %r4, 32;\n"
      "mad.wide.u32 %d0, %r4, 1, %d0;\n"
      "{}{}{} {}, {};\n"
      "{}",
      kTileBytes, copy_tile(true, "%in", kTileBytes, kThreads), kTileBytes,
      per_thread(true, "%in", 'r', 0, 4), kTileBytes, per_thread(true, "%in", 'r', 4, 1),
      space.empty() ? "cvta.shared" : "mov",
      aliased ? fmt::format("{}cvt.u32.u64 %r0, %d0;\n", kGuard) : "", kGuard, opcode,
      load ? registers : address, load ? address : registers,
      load ? per_thread(false, "%out", 'r', 0, 4) : copy_tile(false, "%out", kTileBytes, kThreads));
  const int sm = load ? 75 : 90;
  return {
      opcode, sm, module_text(sm, {7, 8}, body), kThreads, input, kTileBytes, equal_to(expected)};
}

Case transpose_case(std::mt19937_64& random) {
  const Bytes input = random_bytes(4 * kThreads, random);
  Bytes expected = input;
  for (int i = 0; i < 2 * kActive; ++i) {
    const Cell cell = cell_of(i / 2, i % 2, true);
    put_bits(expected, 16 * i, 16,
             get_bits(input, 16 * (i / 64 * 64 + 8 * cell.row + cell.column), 16));
  }
  const std::string opcode = "movmatrix.sync.aligned.m8n8.trans.b16";
  const std::string body = fmt::format("{}{}{} %r0, %r0;\n{}", per_thread(true, "%in", 'r', 0, 1),
                                       kGuard, opcode, per_thread(false, "%out", 'r', 0, 1));
  return {
      opcode, 75, module_text(75, {7, 8}, body), kThreads, input, input.size(), equal_to(expected)};
}

}  // namespace

std::vector<Case> move_cases() {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Case> cases = {transpose_case(random)};
  for (const bool load : {true, false}) {
    for (const int count : {1, 2, 4}) {
      for (const std::string_view space : {"", ".shared", ".shared::cta"}) {
        cases.push_back(memory_case(load, count, false, space, random));
        cases.push_back(memory_case(load, count, true, space, random));
      }
    }
  }
  return cases;
}

std::vector<Case> all_cases() {
  std::vector<Case> all;
  for (const auto family : {move_cases, mma_cases, grid_cases, wmma_cases}) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace gpushim::matrix_cases
