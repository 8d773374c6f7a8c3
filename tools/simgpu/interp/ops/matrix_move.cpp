#include <cstring>

#include "interp/ops/fragments.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

// An 8 by 8 matrix of 16-bit elements. Unless it is transposed, lane l holds its word l.
using Tile = std::array<std::uint16_t, 64>;
constexpr unsigned kRowBytes = 16;

unsigned cell_of(unsigned lane, unsigned half, bool transposed) {
  const unsigned cell = lane * 2 + half;
  return transposed ? cell % 8 * 8 + cell / 8 : cell;
}

Tile from_registers(const Team& team, unsigned operand, bool transposed) {
  Tile tile{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (const unsigned half : {0, 1})
      tile[cell_of(lane, half, transposed)] = team.in(operand, lane) >> half * 16;
  }
  return tile;
}

void to_registers(const Team& team, unsigned operand, const Tile& tile, bool transposed) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    team.out(operand, lane) =
        tile[cell_of(lane, 0, transposed)] | u64{tile[cell_of(lane, 1, transposed)]} << 16;
  }
}

// ldmatrix and stmatrix.
void transfer(Decoder& d) {
  const bool stores = d.opcode() == "stmatrix";
  d.require("m8n8");
  d.require("b16");
  const unsigned count = 1U << d.require("x1 x2 x4");
  const bool transposed = d.take("trans");
  const Space space = d.space("shared shared::cta");
  std::vector<Operand> operands;
  if (!stores) operands = d.destinations(kB32, count);
  const Address address = d.address(space);
  if (stores) operands = d.sources(kB32, count);
  operands.push_back(address.base);
  emit_for_whole_warp(d, operands, [=](Warp& warp, const Team& team) {
    // Up to sm_75 the addresses that are not used must be valid too.
    const unsigned checked = warp.grid.image.sm() <= 75 ? kWarpSize : count * 8;
    std::array<std::byte*, kWarpSize> rows{};
    for (unsigned lane = 0; lane < checked; ++lane) {
      rows[lane] =
          warp.access_shared(address.space, address.at(team.in(count, lane)), kRowBytes, lane);
    }
    for (unsigned matrix = 0; matrix < count; ++matrix) {
      Tile tile{};
      if (stores) {
        tile = from_registers(team, matrix, transposed);
        for (unsigned row = 0; row < 8; ++row)
          std::memcpy(rows[matrix * 8 + row], &tile[row * 8], kRowBytes);
      } else {
        for (unsigned row = 0; row < 8; ++row)
          std::memcpy(&tile[row * 8], rows[matrix * 8 + row], kRowBytes);
        to_registers(team, matrix, tile, transposed);
      }
    }
    if (stores) warp.note_change();
  });
}

void transpose(Decoder& d) {
  for (const std::string_view modifier : {"m8n8", "trans", "b16"}) d.require(modifier);
  emit_for_whole_warp(d, {d.destination(), d.source()}, [](Warp&, const Team& team) {
    to_registers(team, 0, from_registers(team, 1, false), true);
  });
}

constexpr Rule kMatrixMoveRules[] = {{"ldmatrix stmatrix", transfer}, {"movmatrix", transpose}};

}  // namespace

Rules matrix_move_rules() { return kMatrixMoveRules; }

}  // namespace simgpu::interp
