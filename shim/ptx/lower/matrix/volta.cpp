// A 16-row f16 product on the tensor cores of sm_70.
//
// In m8n8k4, quads q and q+4 together multiply 8 rows by 8 columns. The two quads own only 4 rows
// of our result, so each row goes in twice: once from the even lanes, to meet the 4 columns that
// those lanes own, and once from the odd ones. Half of the tensor work is thrown away, but every
// sum arrives in the lane that owns it, and shuffles are what limits the speed.
#include "ptx/lower/matrix/product.hpp"

namespace gpushim::ptx::matrix {

void accumulate_on_volta(const Product& product, const Fragment& sums, Emitter& out) {
  // Lane 16u+4q+2v+w supplies row g+8v, and column 4v+2u+w for the lanes whose parity is u. Those
  // start with the pieces of k that they hold themselves, u and u+2.
  begin_exchange(out);
  out.emit(R"(
    and.b32 #r_w, #r_lane, 1;
    and.b32 #r_v, #r_lane, 2;
    setp.ne.u32 #p_odd, #r_w, 0;
    setp.ne.u32 #p_lower_rows, #r_v, 0;
    shr.u32 #r_u, #r_lane, 4;
    mul.lo.u32 #r_from0, #r_u, 9;
    mad.lo.u32 #r_from0, #r_v, 8, #r_from0;
    mad.lo.u32 #r_from0, #r_w, 4, #r_from0;
    xor.b32 #r_from1, #r_from0, 1;
    xor.b32 #r_from2, #r_from0, 2;
    xor.b32 #r_from3, #r_from0, 3;)");
  Fragment both = sums;
  for (const std::string& for_odd : copied(sums, 32, out)) both.push_back(for_odd);
  for (int step = 0; step < product.depth(); ++step) {
    out.emit(R"(
      selp.b32 #r_spare, $upper, $lower, #p_lower_rows;
      shfl.sync.bfly.b32 #r_spare, #r_spare, 2, 31, -1;
      selp.b32 #r_a0, #r_spare, $upper, #p_lower_rows;
      selp.b32 #r_a2, $lower, #r_spare, #p_lower_rows;
      shfl.sync.idx.b32 #r_b0, $b, #r_from0, 31, -1;
      shfl.sync.idx.b32 #r_b2, $b, #r_from2, 31, -1;
      shfl.sync.bfly.b32 #r_a1, #r_a0, 1, 31, -1;
      shfl.sync.bfly.b32 #r_a3, #r_a2, 1, 31, -1;
      shfl.sync.idx.b32 #r_b1, $b, #r_from1, 31, -1;
      shfl.sync.idx.b32 #r_b3, $b, #r_from3, 31, -1;
      mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 $sums, {#r_a0,#r_a2}, {#r_b0,#r_b2}, $sums;
      mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 $sums, {#r_a1,#r_a3}, {#r_b1,#r_b3}, $sums;)",
             {{"upper", product.a_at(0, step)},
              {"lower", product.a_at(1, step)},
              {"b", product.b[step]},
              {"sums", braced(both)}});
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    out.emit({"selp.b32", {sums[i], both[sums.size() + i], sums[i], "#p_odd"}});
  }
}

}  // namespace gpushim::ptx::matrix
