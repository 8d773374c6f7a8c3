// The GEMM for few columns, as in the generation of a token. Its time goes to reading A, so that
// comes straight to registers, once, in the widest loads that fit. The threads that have the same
// rows take turns along k, and at the end their sums are added in a fixed order.
#include "blas/kernels/bodies.hpp"
#include "blas/kernels/multipliers.hpp"
#include "blas/kernels/share.hpp"

namespace gpushim::blas {
namespace {

class ThinBlock {
 public:
  ThinBlock(Writer& out, const Kernel& kernel)
      : out_(out),
        kernel_(kernel),
        math_(kernel.sum),
        share_(out, kernel),
        rows_(kernel.a_reading.along_k ? kernel.rows * 32 / kernel.threads
                                       : kernel.a_reading.width),
        run_(kernel.b_reading.width),
        team_(kernel.threads / (kernel.rows / rows_)),
        pitch_((kernel.rows * kernel.columns + 1) * size_of(kernel.sum)),
        sums_(kernel.columns) {
    const Value thread = out.b32("mov.u32", "%tid.x");
    const int teams = kernel.threads / team_;
    const bool along_k = kernel.a_reading.along_k;
    member_ = along_k ? out.remainder(thread, team_) : out.quotient(thread, teams);
    const Value team = along_k ? out.quotient(thread, team_) : out.remainder(thread, teams);
    first_row_ = out.b32("mul.lo.s32", team, rows_);
    for (Values& column : sums_) column = out.zeros(math_.bits, rows_);
  }

  int shared_size() const { return team_ * pitch_; }

  void add_up() {
    const int stride = team_ * run_;
    const Value k = out_.b64("mul.wide.u32", member_, run_);
    const int rows_per_load = kernel_.a_reading.along_k ? 1 : rows_;
    const Values a = addresses(share_.a, first_row_, rows_, rows_per_load, k);
    const Values b = addresses(share_.b, "0", kernel_.columns, 1, k);
    const Value a_step = out_.product(share_.a.k_step, stride);
    const Value b_step = out_.product(share_.b.k_step, stride);
    const Value k_left = out_.b64("sub.s64", share_.depth, k);
    const std::string done = out_.new_label();
    out_.emit_if(out_.pred("setp.le.s64", k_left, 0), "bra", done);
    const std::string next = out_.start_loop();
    std::vector<std::pair<std::vector<Values>, std::vector<Values>>> loaded;
    for (int ahead = 0; ahead < kernel_.depth; ahead += stride) {
      const Value wanted = ahead == 0 ? "" : out_.pred("setp.gt.s64", k_left, ahead);
      auto from_a = fetch(share_.a, a, a_step, wanted);
      loaded.emplace_back(std::move(from_a), fetch(share_.b, b, b_step, wanted));
    }
    for (const auto& [from_a, from_b] : loaded)
      multiply(factors(share_.a, from_a), factors(share_.b, from_b));
    out_.emit("sub.s64", k_left, k_left, kernel_.depth);
    out_.emit_if(out_.pred("setp.gt.s64", k_left, 0), "bra", next);
    out_.place(done);
  }

  void finish() {
    const int size = size_of(math_.type);
    const Value shared = out_.b32("mov.u32", "tile");
    const Value place =
        out_.b32("mad.lo.s32", member_, pitch_, out_.b32("mad.lo.s32", first_row_, size, shared));
    for (int column = 0; column < kernel_.columns; ++column) {
      for (int row = 0; row < rows_; ++row) {
        out_.emit("st.shared" + math_.raw, at(place, (column * kernel_.rows + row) * size),
                  sums_[column][row]);
      }
    }
    out_.emit("bar.sync", 0);
    const auto total = [&](const Value& number, const Position&) {
      const Value first = out_.b32("mad.lo.s32", number, size, shared);
      const auto of = [&](int member) {
        return out_.make(math_.bits, "ld.shared" + math_.raw, at(first, member * pitch_));
      };
      Value sum = of(0);
      for (int member = 1; member < team_; ++member) out_.emit(math_.add, sum, sum, of(member));
      return sum;
    };
    finish_block(out_, kernel_, share_.corner, kernel_.rows, kernel_.columns, total);
  }

 private:
  // Past the matrix's edge the last lines are read again, for sums that go nowhere.
  Values addresses(const Factor& factor, const Value& first, int lines, int lines_per_load,
                   const Value& k) {
    const Value last = out_.b32("sub.s32", factor.lines, lines_per_load);
    Values all;
    for (int line = 0; line < lines; line += lines_per_load) {
      const Value wanted = out_.b32("add.s32", first, line);
      all.push_back(factor.address(out_, out_.b32("min.s32", wanted, last), k));
    }
    return all;
  }

  std::vector<Values> fetch(const Factor& factor, const Values& addresses, const Value& step,
                            const Value& wanted) {
    std::vector<Values> loads;
    for (const Value& address : addresses) {
      loads.push_back(registers_for(out_, factor.type, factor.reading.width));
      load_if(out_, wanted, loads.back(), factor.type, factor.reading.width, address, true);
      out_.emit("add.s64", address, address, step);
    }
    return loads;
  }

  // What the multiplier takes: line by line, and in each along k.
  Values factors(const Factor& factor, const std::vector<Values>& loads) {
    Values all;
    for (const Values& load : loads) {
      const Values some =
          kernel_.multiplier == Multiplier::kDp4a
              ? load
              : decode_all(out_, load, factor.type, factor.reading.width, math_.type);
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }

  void multiply(const Values& a, const Values& b) {
    const std::size_t count = a.size() / rows_;
    for (std::size_t k = 0; k < count; ++k) {
      for (int column = 0; column < kernel_.columns; ++column) {
        for (int row = 0; row < rows_; ++row) {
          add_product(out_, kernel_, sums_[column][row], a[row * count + k], b[column * count + k]);
        }
      }
    }
  }

  Writer& out_;
  const Kernel& kernel_;
  Arithmetic math_;
  Share share_;
  int rows_;   // to a thread
  int run_;    // the neighbouring k that it takes
  int team_;   // the threads that have the same rows
  int pitch_;  // between their sums in shared memory; odd, so that those fall in different banks
  Value member_, first_row_;
  std::vector<Values> sums_;  // by column, then row
};

}  // namespace

int write_thin(Writer& out, const Kernel& kernel) {
  ThinBlock block(out, kernel);
  block.add_up();
  block.finish();
  return block.shared_size();
}

}  // namespace gpushim::blas
