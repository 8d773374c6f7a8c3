// A block moves one square through shared memory, so that it both reads and writes neighbouring
// elements, whichever way the source lies.
#include <vector>

#include "blas/kernels/bodies.hpp"

namespace gpushim::blas {

int write_copy(Writer& out, const Kernel& kernel) {
  constexpr std::size_t kFrom = offsetof(Copy, from);
  constexpr std::size_t kTo = offsetof(Copy, to);
  const int side = kernel.rows;
  const int bits = register_bits(kernel.d);
  const int size = bits / 8;
  const int pitch = (side + 1) * size;  // odd, so that a row falls in different banks
  const int lines_per_pass = kernel.threads / side;

  const Position corner = block_start(out, kernel);
  const Value thread = out.b32("mov.u32", "%tid.x");
  const Value along = out.remainder(thread, side);
  const Value line = out.quotient(thread, side);
  const auto address_in = [&](std::size_t matrix, const Value& row, const Value& column) {
    return address_of(out, matrix,
                      {plus(out, corner.row, row), plus(out, corner.column, column), corner.batch});
  };
  const auto slot = [&](const Value& row, const Value& column) {
    const Value start = out.b32("mad.lo.s32", column, pitch, out.b32("mov.u32", "tile"));
    return at(out.b32("mad.lo.s32", row, size, start));
  };
  const auto inside = [&](const Value& row, const Value& column, std::size_t rows,
                          std::size_t columns) {
    const Value in_rows = out.pred("setp.lt.s32", row, remaining(out, rows, corner.row, side));
    return out.pred("setp.lt.and.s32", column, remaining(out, columns, corner.column, side),
                    in_rows);
  };

  const Value by_columns =
      out.pred("setp.le.s64", out.parameter(kFrom + offsetof(Matrix, row_step)),
               out.parameter(kFrom + offsetof(Matrix, column_step)));
  std::vector<std::pair<Value, Value>> loaded;
  for (int first = 0; first < side; first += lines_per_pass) {
    const Value across = out.b32("add.s32", line, first);
    const Value row = out.b32("selp.b32", along, across, by_columns);
    const Value column = out.b32("selp.b32", across, along, by_columns);
    const Value element = out.make(bits, fmt::format("mov.b{}", bits), 0);
    const Value wanted = inside(row, column, offsetof(Copy, rows), offsetof(Copy, columns));
    out.emit_if(wanted, load_opcode(kernel.a, true), element, at(address_in(kFrom, row, column)));
    loaded.emplace_back(slot(row, column), element);
  }
  const Type arithmetic = arithmetic_for(kernel.d);
  for (auto& [place, element] : loaded) {
    if (kernel.a != kernel.d)
      element = encode(out, decode(out, element, kernel.a, arithmetic), arithmetic, kernel.d);
    out.emit(fmt::format("st.shared.b{}", bits), place, element);
  }
  out.emit("bar.sync", 0);

  const std::string done = out.new_label();
  for (int first = 0; first < side; first += lines_per_pass) {
    const Value column = out.b32("add.s32", line, first);
    const Value wanted =
        inside(along, column, offsetof(Copy, padded_rows), offsetof(Copy, padded_columns));
    out.emit_if('!' + wanted, "bra", done);
    const Value element = out.make(bits, fmt::format("ld.shared.b{}", bits), slot(along, column));
    store(out, kernel.d, address_in(kTo, along, column), element);
  }
  out.place(done);
  return side * pitch;
}

}  // namespace gpushim::blas
