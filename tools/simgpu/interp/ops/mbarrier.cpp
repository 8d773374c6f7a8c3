

#include "interp/ops/mbarrier.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr i64 kMaxCount = (1 << 20) - 1;
// The state that an arrival returns holds the phase, and above it the pending count.
constexpr unsigned kPhaseBits = 32;

const std::byte* locate(Warp& warp, const Address& address, unsigned lane) {
  return warp.access_shared(address.space, warp.address(address, lane), sizeof(u64), lane);
}

// Does the barrier's deferred work, up to the end of the current phase.
void finish_deferred(Warp& warp, unsigned lane, Mbarrier& barrier) {
  const u64 phase = barrier.phase;
  auto work = barrier.deferred.begin();
  for (; work != barrier.deferred.end() && barrier.phase == phase; ++work) (*work)(warp, lane);
  barrier.deferred.erase(barrier.deferred.begin(), work);
}

// Takes the modifiers that all operations on a barrier in memory share.
Space take_common(Decoder& d, std::string_view orders) {
  d.take(orders);
  d.take("cta cluster");
  d.require("b64");
  return d.space(kSharedSpaces);
}

void initialise(Decoder& d) {
  const bool invalidates = d.require("init inval");
  d.require("b64");
  const Address address = d.address(d.space("shared shared::cta"));
  const Operand count = invalidates ? Operand{} : d.source();
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      if (invalidates) {
        find_mbarrier(warp, address, lane);
        warp.block.mbarriers.erase(locate(warp, address, lane));
        continue;
      }
      const i64 expected = static_cast<u32>(warp.in(count)[lane]);
      if (expected < 1 || expected > kMaxCount)
        warp.fault(Fault::Kind::kIllegalInstruction, lane, "the mbarrier's count is out of range");
      warp.block.mbarriers[locate(warp, address, lane)] = {.expected = expected,
                                                           .pending = expected};
    }
  });
}

void count_transactions(Decoder& d) {
  const i64 sign = d.require("complete_tx expect_tx") ? 1 : -1;
  const Address address = d.address(take_common(d, "relaxed"));
  const Operand count = d.source();
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      update_mbarrier(warp, lane, find_mbarrier(warp, address, lane), 0,
                      sign * static_cast<u32>(warp.in(count)[lane]));
    }
  });
}

void arrive(Decoder& d) {
  const bool drops = d.require("arrive arrive_drop");
  const bool expects = d.take("expect_tx");
  const bool must_not_complete = !expects && d.take("noComplete");
  const Space space = take_common(d, "release relaxed");
  const Operand state = d.destination();
  const Address address = d.address(space);
  const Operand count =
      expects || must_not_complete || d.operands_left() > 0 ? d.source() : d.constant(1);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      Mbarrier& barrier = find_mbarrier(warp, address, lane);
      const i64 given = static_cast<u32>(warp.in(count)[lane]);
      const i64 arrivals = expects ? 1 : given;
      // Work that the phase is already waiting for could have been done by now.
      if (barrier.pending < arrivals) finish_deferred(warp, lane, barrier);
      const u64 phase = barrier.phase;
      warp.out(state)[lane] = barrier.pending << kPhaseBits | (phase & ones(kPhaseBits));
      if (drops) barrier.expected -= arrivals;
      update_mbarrier(warp, lane, barrier, -arrivals, expects ? given : 0);
      if (must_not_complete && barrier.phase != phase) {
        warp.fault(Fault::Kind::kIllegalInstruction, lane,
                   "a .noComplete arrival completed the phase");
      }
    }
  });
}

void test(Decoder& d) {
  const bool may_block = d.require("test_wait try_wait");
  // Only the current phase and the one before may be tested, so a state is as good as its parity.
  d.take("parity");
  const Space space = take_common(d, "acquire relaxed");
  const Operand complete = d.destination();
  const Address address = d.address(space);
  const Operand phase = d.source(kB64);
  if (may_block && d.operands_left() > 0) d.source();
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      Mbarrier& barrier = find_mbarrier(warp, address, lane);
      const auto is_complete = [&] { return ((barrier.phase ^ warp.in(phase)[lane]) & 1) != 0; };
      if (!is_complete()) finish_deferred(warp, lane, barrier);
      if (!is_complete() && lane == first_lane(warp.active()))
        warp.note_poll(&barrier, barrier.phase);
      warp.out(complete)[lane] = is_complete();
    }
  });
}

void pending_count(Decoder& d) {
  d.require("pending_count");
  d.require("b64");
  d.compute([](u64 state) { return state >> kPhaseBits; }, kB64);
}

void signal(Decoder& d) { d.has("arrive arrive_drop") ? arrive(d) : count_transactions(d); }

constexpr Rule kMbarrierRules[] = {{"mbarrier", initialise, "init inval"},
                                   {"mbarrier", signal},
                                   {"mbarrier", test, "test_wait try_wait"},
                                   {"mbarrier", pending_count, "pending_count"}};

}  // namespace

Mbarrier& find_mbarrier(Warp& warp, const Address& address, unsigned lane) {
  const auto found = warp.block.mbarriers.find(locate(warp, address, lane));
  if (found == warp.block.mbarriers.end())
    warp.fault(Fault::Kind::kIllegalInstruction, lane, "the mbarrier is not initialised");
  return found->second;
}

void update_mbarrier(Warp& warp, unsigned lane, Mbarrier& barrier, i64 arrivals, i64 transactions) {
  barrier.pending += arrivals;
  barrier.transactions += transactions;
  if (barrier.pending < 0)
    warp.fault(Fault::Kind::kIllegalInstruction, lane,
               "the mbarrier has more arrivals than it expects");
  if (barrier.pending == 0 && barrier.transactions == 0) {
    barrier.pending = barrier.expected;
    ++barrier.phase;
  }
  warp.note_change();
}

Rules mbarrier_rules() { return kMbarrierRules; }

}  // namespace simgpu::interp
