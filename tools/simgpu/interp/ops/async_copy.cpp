#include <cstring>

#include "interp/ops/hints.hpp"
#include "interp/ops/mbarrier.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr u64 kBulkAlignment = 16;

void start_copy(Decoder& d) {
  const bool only_16 = d.require("ca cg");
  d.require("shared shared::cta");
  d.require("global");
  take_prefetch_size(d);
  const Address to = d.address(Space::kShared);
  const Address from = d.address(Space::kGlobal);
  const u64 size = d.immediate();
  d.check(size == 16 || (!only_16 && (size == 4 || size == 8)), "it cannot copy that many bytes");
  // The next operand is how many bytes to read, or a predicate that says to read none.
  const bool limited = d.operands_left() > (d.has("L2::cache_hint") ? 1 : 0);
  const Declaration* declared =
      limited && d.peek().kind == Term::Kind::kName ? d.meaning(d.peek()).declaration : nullptr;
  const bool by_predicate = declared && declared->type == kPred;
  const Operand limit = limited ? d.source(by_predicate ? kPred : kB32) : d.constant(size);
  take_cache_policy(d);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      u64 wanted = static_cast<u32>(warp.in(limit)[lane]);
      if (by_predicate) wanted = warp.holds(limit, lane) ? 0 : size;
      if (wanted > size)
        warp.fault(Fault::Kind::kIllegalInstruction, lane, "the source is larger than the copy");
      std::vector<std::byte> bytes(size);
      if (wanted > 0)
        std::memcpy(
            bytes.data(),
            warp.access(from.space, warp.address(from, lane), wanted, Access::kRead, lane, size),
            wanted);
      warp.copies(lane, false).start(warp.access(to, size, Access::kWrite, lane), std::move(bytes));
    }
  });
}

void arrive_after_copies(Decoder& d) {
  d.require("mbarrier");
  d.require("arrive");
  d.require("b64");
  const bool counted_already = d.take("noinc");
  const Address address = d.address(d.space("shared shared::cta"));
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      Mbarrier& barrier = find_mbarrier(warp, address, lane);
      if (!counted_already) ++barrier.pending;
      AsyncCopies& copies = warp.copies(lane, false);
      barrier.deferred.emplace_back(
          [&barrier, &copies, count = copies.started()](Warp& tester, unsigned testing) {
            copies.complete(count);
            update_mbarrier(tester, testing, barrier, -1, 0);
          });
    }
  });
}

// The bulk copies that need no tensor map: to shared memory with an mbarrier, and back in groups.
void start_bulk_copy(Decoder& d) {
  d.require("bulk");
  const bool inward = d.require("bulk_group mbarrier::complete_tx::bytes");
  d.require(inward ? kSharedSpaces : "global");
  const Space source = d.space(inward ? "global shared::cta" : "shared::cta");
  d.check(source != Space::kGeneric, "it needs two state spaces");
  const Address to = d.address(inward ? Space::kShared : Space::kGlobal);
  const Address from = d.address(source);
  const Operand length = d.source();
  const Address signal = inward ? d.address(Space::kShared) : Address{};
  take_cache_policy(d);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      const auto size = static_cast<u32>(warp.in(length)[lane]);
      if (size % kBulkAlignment != 0)
        warp.fault(Fault::Kind::kMisalignedAddress, lane, "the size is no multiple of 16");
      if (size == 0) continue;
      const std::byte* first = warp.access(from.space, warp.address(from, lane), size,
                                           Access::kRead, lane, kBulkAlignment);
      std::byte* destination =
          warp.access(to.space, warp.address(to, lane), size, Access::kWrite, lane, kBulkAlignment);
      std::vector<std::byte> bytes(first, first + size);
      if (!inward) {
        warp.copies(lane, true).start(destination, std::move(bytes));
        continue;
      }
      Mbarrier& barrier = find_mbarrier(warp, signal, lane);
      barrier.deferred.emplace_back([=, &barrier](Warp& tester, unsigned testing) {
        std::memcpy(destination, bytes.data(), size);
        update_mbarrier(tester, testing, barrier, 0, -i64{size});
      });
    }
  });
}

void commit_or_wait(Decoder& d) {
  enum { kCommit, kWait, kCommitAndWait };
  const bool bulk = d.take("bulk");
  const unsigned action =
      d.require(bulk ? "commit_group wait_group" : "commit_group wait_group wait_all");
  const u64 spared = action == kWait ? d.immediate() : 0;
  // A source is read when its copy starts.
  if (bulk && action == kWait && d.take("read")) return d.emit_nothing();
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      AsyncCopies& copies = warp.copies(lane, bulk);
      if (action != kWait) copies.commit();
      if (action != kCommit) copies.wait(spared);
    }
  });
}

void prefetch_bulk(Decoder& d) {
  for (const std::string_view modifier : {"bulk", "prefetch", "L2", "global"}) d.require(modifier);
  d.address(Space::kGlobal);
  d.source();
  take_cache_policy(d);
  d.emit_nothing();
}

void copy(Decoder& d) {
  d.require("async");
  d.check(!d.has("tensor reduce multicast::cluster"),
          "tensor maps, clusters and bulk reductions are not simulated");
  if (d.has("commit_group wait_group wait_all")) return commit_or_wait(d);
  if (d.has("mbarrier")) return arrive_after_copies(d);
  if (d.has("prefetch")) return prefetch_bulk(d);
  d.has("bulk") ? start_bulk_copy(d) : start_copy(d);
}

constexpr Rule kAsyncCopyRules[] = {{"cp", copy}};

}  // namespace

Rules async_copy_rules() { return kAsyncCopyRules; }

}  // namespace simgpu::interp
