#include "ptx/spill/slab.hpp"

#include "base/text.hpp"

namespace gpushim::ptx {
namespace {

// The slab's address at 0, its lock's at 8, and the count of threads that have not ended at 16.
constexpr std::uint64_t kSlabWordsBytes = 32;
constexpr std::uint64_t kMatrixRowBytes = 16;
// No access is wider, so none lies across the end of the real memory.
constexpr std::uint64_t kWidestAccess = 32;

constexpr std::string_view kNumberThread = R"(.reg .b32 %gpushim_thread, %gpushim_a, %gpushim_b;
mov.u32 %gpushim_thread, %tid.z;
mov.u32 %gpushim_a, %ntid.y;
mov.u32 %gpushim_b, %tid.y;
mad.lo.u32 %gpushim_thread, %gpushim_thread, %gpushim_a, %gpushim_b;
mov.u32 %gpushim_a, %ntid.x;
mov.u32 %gpushim_b, %tid.x;
mad.lo.u32 %gpushim_thread, %gpushim_thread, %gpushim_a, %gpushim_b;
)";

// The pool has a slab for each block that the GPU can hold, so one is free or about to be. The
// search starts at the multiprocessor's own, which its cache may still have.
constexpr std::string_view kTakeSlab = R"({{
{number_thread}.reg .pred %gpushim_p;
.reg .b32 %gpushim_index, %gpushim_count;
.reg .b64 %gpushim_lock, %gpushim_start;
setp.ne.u32 %gpushim_p, %gpushim_thread, 0;
@%gpushim_p bra __gpushim_taken;
ld.const.u32 %gpushim_count, {count};
ld.const.u64 %gpushim_start, {locks};
mov.u32 %gpushim_index, %smid;
shl.b32 %gpushim_index, %gpushim_index, 1;
__gpushim_search:
add.u32 %gpushim_index, %gpushim_index, 1;
rem.u32 %gpushim_index, %gpushim_index, %gpushim_count;
mad.wide.u32 %gpushim_lock, %gpushim_index, 4, %gpushim_start;
atom.global.cas.b32 %gpushim_b, [%gpushim_lock], 0, 1;
setp.ne.u32 %gpushim_p, %gpushim_b, 0;
@%gpushim_p bra __gpushim_search;
membar.gl;
ld.const.u64 %gpushim_start, {slabs};
ld.const.u32 %gpushim_b, {slab_bytes};
mad.wide.u32 %gpushim_start, %gpushim_index, %gpushim_b, %gpushim_start;
st.shared.v2.u64 [{array}+{words}], {{%gpushim_start, %gpushim_lock}};
mov.u32 %gpushim_b, %ntid.y;
mul.lo.u32 %gpushim_a, %gpushim_a, %gpushim_b;
mov.u32 %gpushim_b, %ntid.z;
mul.lo.u32 %gpushim_a, %gpushim_a, %gpushim_b;
st.shared.u32 [{array}+{words}+16], %gpushim_a;
__gpushim_taken:
bar.sync 0;
}}
)";

constexpr std::string_view kFindSlab = R"(.reg .b32 %gpushim_end, %gpushim_row;
.reg .b64 %gpushim_window, %gpushim_slab, %gpushim_bias;
mov.u32 %gpushim_end, {array};
add.u32 %gpushim_end, %gpushim_end, {real_bytes};
cvt.u64.u32 %gpushim_bias, %gpushim_end;
cvta.shared.u64 %gpushim_window, %gpushim_bias;
ld.shared.u64 %gpushim_slab, [{array}+{words}];
sub.s64 %gpushim_bias, %gpushim_slab, %gpushim_bias;
{{
{number_thread}mad.lo.u32 %gpushim_row, %gpushim_thread, {row_bytes}, %gpushim_end;
}}
)";

// It has no branch, so that a warp before sm_70 parts and meets where it did. The fences keep a
// late store from reaching the slab's next holder.
constexpr std::string_view kLeaveSlab = R"({{
.reg .pred %gpushim_last;
.reg .b32 %gpushim_left;
.reg .b64 %gpushim_lock;
mov.u32 %gpushim_left, 0;
{guard}membar.gl;
ld.shared.u64 %gpushim_lock, [{array}+{words}+8];
{guard}atom.shared.add.s32 %gpushim_left, [{array}+{words}+16], -1;
setp.eq.u32 %gpushim_last, %gpushim_left, 1;
@%gpushim_last membar.gl;
@%gpushim_last st.volatile.global.u32 [%gpushim_lock], 0;
}}
)";

}  // namespace

BlockMemory::BlockMemory(SpillRoom room, bool has_rows)
    : words_((room.shared_bytes - kSlabWordsBytes) / kWidestAccess * kWidestAccess),
      real_bytes_((words_ - (has_rows ? room.threads * kMatrixRowBytes : 0)) / kWidestAccess *
                  kWidestAccess) {}

std::string BlockMemory::take_slab() const {
  return fmt::format(kTakeSlab, fmt::arg("number_thread", kNumberThread),
                     fmt::arg("count", table_entry(offsetof(SpillTable, slab_count))),
                     fmt::arg("locks", table_entry(offsetof(SpillTable, locks))),
                     fmt::arg("slabs", table_entry(offsetof(SpillTable, slabs))),
                     fmt::arg("slab_bytes", table_entry(offsetof(SpillTable, slab_bytes))),
                     fmt::arg("array", kSpillArray), fmt::arg("words", words_));
}

std::string BlockMemory::find_slab() const {
  return fmt::format(kFindSlab, fmt::arg("array", kSpillArray), fmt::arg("real_bytes", real_bytes_),
                     fmt::arg("words", words_), fmt::arg("number_thread", kNumberThread),
                     fmt::arg("row_bytes", kMatrixRowBytes));
}

std::string BlockMemory::leave_slab(std::string_view guard) const {
  return fmt::format(kLeaveSlab, fmt::arg("guard", guard.empty() ? "" : fmt::format("@{} ", guard)),
                     fmt::arg("array", kSpillArray), fmt::arg("words", words_));
}

std::string table_entry(std::size_t offset) {
  return fmt::format("[{}+{}]", kSpillTableName, offset);
}

}  // namespace gpushim::ptx
