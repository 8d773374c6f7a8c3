#include <algorithm>
#include <cstring>

#include "interp/ops/hints.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kMemoryTypes =
    "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";
constexpr std::string_view kPriorities =
    "L2::evict_normal L2::evict_first L2::evict_last L2::evict_unchanged";

// What ld and st have in common. Memory is sequentially consistent here, which every order allows.
struct Transfer {
  Space space;
  Type type;
  unsigned count;
  bool ordered;  // another thread may be meant to see it

  unsigned bytes() const { return type.bytes() * count; }
  unsigned piece_bytes() const { return std::min(type.bytes(), 8U); }
};

Transfer take_transfer(Decoder& d, std::string_view orders, std::string_view cache_operators) {
  Transfer transfer{
      d.space(
          "global shared shared::cta shared::cluster local const param param::entry param::func"),
      d.type(kMemoryTypes), d.vector_size(), d.take(orders)};
  d.check(transfer.bytes() <= 32, "the vector is too long");
  if (transfer.ordered) {
    d.require(kScopes);
    d.take("mmio");
  } else {
    transfer.ordered = d.choose("weak volatile") == 1 || d.has("cv cg");
    d.take(cache_operators);
  }
  d.take("L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
  d.take(kPriorities);
  return transfer;
}

// With a constant size for each case, memcpy is one move.
void copy_piece(void* to, const void* from, unsigned bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, bytes);
  }
}

void load(Decoder& d) {
  const Transfer transfer = take_transfer(d, "relaxed acquire", "ca cg cs lu cv");
  if (transfer.space == Space::kGlobal) d.take("nc");
  take_prefetch_size(d);
  const std::vector<Operand> results = d.destinations(transfer.type, transfer.count);
  const Address address = d.address(transfer.space);
  take_cache_policy(d);
  d.emit([=](Warp& warp) {
    const unsigned size = transfer.piece_bytes();
    for (const unsigned lane : warp.lanes()) {
      const std::byte* bytes = warp.access(address, transfer.bytes(), Access::kRead, lane);
      for (std::size_t i = 0; i < results.size(); ++i) {
        u64 value = 0;
        copy_piece(&value, bytes + i * size, size);
        warp.out(results[i])[lane] = extend(value, size * 8, transfer.type.is_signed());
        if (transfer.ordered && i == 0 && lane == first_lane(warp.active()))
          warp.note_poll(bytes, value);
      }
    }
  });
}

void bulk_store(Decoder& d) {
  d.take("weak");
  const Address address = d.address(d.space("shared::cta"));
  const Operand size = d.source(kB64);
  d.check(d.immediate() == 0, "it can only store zeros");
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      for (u64 done = 0; done < warp.in(size)[lane]; done += 8) {
        Address word = address;
        word.offset += done;
        std::memset(warp.access(word, 8, Access::kWrite, lane), 0, 8);
      }
    }
    warp.note_change();
  });
}

void store(Decoder& d) {
  if (d.take("bulk")) return bulk_store(d);
  const Transfer transfer = take_transfer(d, "relaxed release", "wb cg cs wt");
  const Address address = d.address(transfer.space);
  // A sink leaves its element of memory as it is.
  std::vector<std::optional<Operand>> values;
  const auto is_sink = [](const Term& part) { return part.name == "_"; };
  if (std::ranges::any_of(d.peek().parts, is_sink)) {
    for (const Term& part : d.next().parts) {
      values.push_back(is_sink(part) ? std::nullopt : std::optional(d.source(part, transfer.type)));
    }
    d.check(values.size() == transfer.count, "the vector has the wrong length");
  } else {
    for (const Operand& value : d.sources(transfer.type, transfer.count))
      values.emplace_back(value);
  }
  take_cache_policy(d);

  d.emit([=](Warp& warp) {
    const unsigned size = transfer.piece_bytes();
    bool changed = false;
    for (const unsigned lane : warp.lanes()) {
      std::byte* bytes = warp.access(address, transfer.bytes(), Access::kWrite, lane);
      const Space space = warp.space(address, lane);
      const bool visible = space == Space::kGlobal || space == Space::kShared;
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (!values[i]) continue;
        const u64* value = &warp.in(*values[i])[lane];
        changed = changed || (visible && std::memcmp(bytes + i * size, value, size) != 0);
        copy_piece(bytes + i * size, value, size);
      }
    }
    if (changed) warp.note_change();
  });
}

// A prefetch of a bad address is no fault.
void prefetch(Decoder& d) {
  const Space space = d.space("global local const param");
  d.require("L1 L2 L2::evict_last L2::evict_normal tensormap");
  d.address(space);
  if (d.opcode() == "applypriority") d.immediate();
  d.emit_nothing();
}

void discard(Decoder& d) {
  constexpr u64 kLine = 128;
  const Space space = d.space("global");
  d.require("L2");
  const Address address = d.address(space);
  d.check(d.immediate() == kLine, "its size must be 128");
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      std::byte* line = warp.access(address, kLine, Access::kWrite, lane);
      for (u64 at = 0; at < kLine; at += sizeof kPoison)
        std::memcpy(line + at, &kPoison, sizeof kPoison);
    }
  });
}

void create_policy(Decoder& d) {
  d.require("b64");
  const Operand result = d.destination();
  if (d.take("cvt")) {
    d.require("L2");
    d.source(kB64);
  } else {
    d.require(kPriorities);
    d.take("L2::evict_first L2::evict_unchanged");
    if (d.require("fractional range")) {
      d.address(d.space("global"));
      d.source();
      d.source();
    } else if (d.operands_left() > 0) {
      d.source(kSingle);
    }
  }
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) warp.out(result)[lane] = kPoison;  // it is opaque
  });
}

void fence(Decoder& d) {
  const bool proxy = d.take("proxy");
  if (proxy && !d.take("async::generic tensormap::generic")) {
    if (d.require("alias async") == 1) d.space("global shared::cta shared::cluster");
  } else if (d.opcode() == "membar") {
    d.require("cta gl sys");
  } else {
    d.take("mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster");
    d.take("sc acq_rel acquire release");
    d.require(kScopes);
    if (proxy && d.operands_left() > 0) {
      d.address(d.space(""));
      d.immediate();
    }
  }
  d.emit_nothing();
}

constexpr Rule kMemoryRules[] = {{"ld ldu", load},
                                 {"st", store},
                                 {"prefetch prefetchu applypriority", prefetch},
                                 {"discard", discard},
                                 {"createpolicy", create_policy},
                                 {"fence membar", fence}};

}  // namespace

Rules memory_rules() { return kMemoryRules; }

}  // namespace simgpu::interp
