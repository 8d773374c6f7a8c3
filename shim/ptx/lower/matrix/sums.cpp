#include "ptx/lower/matrix/sums.hpp"

#include <utility>

#include "ptx/lower/matrix/loops.hpp"
#include "ptx/lower/matrix/scalar.hpp"
#include "ptx/lower/matrix/volta.hpp"

namespace gpushim::ptx::matrix {
namespace {

// With fewer, moving the sums costs more than it saves.
constexpr int kFewestColumnsToPair = 4;

// sm_61 has the instructions too, at a 64th of the rate.
bool has_fast_halves(int sm) { return sm == 53 || sm == 60 || sm == 62; }

int sum_bits(const Product& form) { return form.c_type == "f64" ? 64 : 32; }

// Each of `pairs` is one of `c` plus two of `sums`, whose halves are the even and the odd k.
void fold_halves(const Fragment& pairs, const Fragment& sums, const Fragment& c, Emitter& out) {
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    out.emit(R"(
      prmt.b32 #r_even, $left, $right, 0x5410;
      prmt.b32 #r_odd, $left, $right, 0x7632;
      add.rn.f16x2 $pair, #r_even, #r_odd;
      add.rn.f16x2 $pair, $pair, $c;)",
             {{"pair", pairs[i]}, {"left", sums[2 * i]}, {"right", sums[2 * i + 1]}, {"c", c[i]}});
  }
}

}  // namespace

Sums::Sums(const Product& form, const std::vector<Fragment>& c, int columns, Emitter& out)
    : form_(form), method_(Method::kLaneByLane), columns_(columns) {
  if (form.a_type == "f16" && form.present.empty() && out.dialect().has(kVolta)) {
    method_ = Method::kVolta;
  } else if (form.c_type == "f16" && has_fast_halves(out.sm())) {
    method_ = Method::kPackedHalves;
  } else if (element_bits(form.a_type) == 16 && std::ssize(c) == columns && columns % 2 == 0 &&
             columns >= kFewestColumnsToPair) {
    method_ = Method::kColumnPairs;
  }
  for (const Fragment& tile : c) tiles_.push_back(copied(tile, sum_bits(form), out));
  exchange(true, out);
  if (method_ == Method::kPackedHalves) {
    // C comes last, or each product would be rounded to its size. Adding to -0 changes nothing.
    added_last_ = tiles_;
    for (Fragment& tile : tiles_) tile = copied(Fragment(4, "0x80008000"), 32, out);
  } else if (form.c_type == "f16") {
    for (Fragment& tile : tiles_) tile = unpack_f16(tile, out);
  }
}

void Sums::choose_sources(Factors& factors) const {
  if (method_ == Method::kVolta) choose_sources_on_volta(factors);
}

void Sums::add(Factors factors, Emitter& out) {
  if (!waiting_.empty() && !are_alike(waiting_[0], factors)) finish(out);
  waiting_.push_back(std::move(factors));
}

void Sums::finish(Emitter& out) {
  const auto method = method_ == Method::kVolta          ? add_on_volta
                      : method_ == Method::kPackedHalves ? add_packed_halves
                      : method_ == Method::kColumnPairs  ? add_in_column_pairs
                                                         : add_lane_by_lane;
  in_one_loop(
      std::exchange(waiting_, {}),
      [&](const Factors& factors) { method(form_, factors, tiles_, out); }, out);
}

void Sums::store(const std::vector<Fragment>& d, Emitter& out) {
  finish(out);
  for (std::size_t i = 0; form_.d_type == "f16" && i < tiles_.size(); ++i) {
    const Fragment sums = std::exchange(tiles_[i], {out.fresh('r'), out.fresh('r')});
    if (method_ == Method::kPackedHalves) {
      fold_halves(tiles_[i], sums, added_last_[i], out);
    } else {
      pack_f16(tiles_[i], sums, out);
    }
  }
  exchange(false, out);
  for (std::size_t tile = 0; tile < d.size(); ++tile) {
    for (std::size_t i = 0; i < d[tile].size(); ++i)
      out.emit({fmt::format("mov.b{}", sum_bits(form_)), {d[tile][i], tiles_[tile][i]}});
  }
}

// Between mma's layout and the method's.
void Sums::exchange(bool entering, Emitter& out) {
  if (method_ == Method::kVolta) {
    const std::string lane = volta_lane(entering, out);
    for (Fragment& tile : tiles_) {
      for (std::string& sum : tile) sum = from_lane(sum, lane, out);
    }
  }
  for (int column = 0; method_ == Method::kColumnPairs && column < columns_; column += 2) {
    for (std::size_t i = 0; i < tiles_[column].size(); ++i)
      swap_between_lanes(tiles_[column][i], tiles_[column + 1][i], 4, out);
  }
}

void multiply_grid(const Product& form, const Factors& factors, const std::vector<Fragment>& c,
                   const std::vector<Fragment>& d, Emitter& out) {
  begin_exchange(out);
  Sums sums(form, c, static_cast<int>(factors.b.size()), out);
  sums.add(factors, out);
  sums.store(d, out);
}

}  // namespace gpushim::ptx::matrix
