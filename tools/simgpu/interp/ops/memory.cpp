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

// Calls visit(T{}) with the integer type of one piece.
template <typename Visit>
void with_piece_type(const Transfer& transfer, const Visit& visit) {
  const bool is_signed = transfer.type.is_signed();
  switch (transfer.piece_bytes()) {
    case 1:
      return is_signed ? visit(std::int8_t{}) : visit(std::uint8_t{});
    case 2:
      return is_signed ? visit(std::int16_t{}) : visit(std::uint16_t{});
    case 4:
      return is_signed ? visit(std::int32_t{}) : visit(u32{});
    default:
      return visit(u64{});
  }
}

template <typename Piece>
Piece read_piece(u64 place) {
  Piece piece;
  std::memcpy(&piece, reinterpret_cast<const void*>(place), sizeof piece);
  return piece;
}

template <typename Piece>
void load_pieces(Warp& warp, const Transfer& transfer, const Address& address,
                 const std::vector<Operand>& results) {
  const unsigned first = first_lane(warp.active());
  // Every lane reads the same bytes of a kernel's parameter, or of a variable that is named.
  const bool uniform =
      address.base.constant && address.space != Space::kGeneric && address.space != Space::kLocal &&
      (address.space != Space::kParam || warp.address(address, first) >= kParamBase);
  Lanes places;
  if (uniform) {
    places[first] =
        reinterpret_cast<u64>(warp.access(address, transfer.bytes(), Access::kRead, first));
  } else {
    warp.access_all(address, transfer.bytes(), Access::kRead, places);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto value_at = [offset = i * sizeof(Piece)](u64 place) {
      return static_cast<u64>(read_piece<Piece>(place + offset));
    };
    if (uniform) {
      warp.broadcast(results[i], value_at(places[first]));
    } else {
      map_lanes(warp.active(), warp.out(results[i]), value_at, places);
    }
  }
  if (transfer.ordered)
    warp.note_poll(reinterpret_cast<void*>(places[first]), read_piece<Piece>(places[first]));
}

template <typename Piece>
void store_pieces(Warp& warp, const Transfer& transfer, const Address& address,
                  const std::vector<std::optional<Operand>>& values) {
  Lanes places;
  const bool visible = warp.access_all(address, transfer.bytes(), Access::kWrite, places);
  Piece changes = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) continue;
    const Lanes& in = warp.in(*values[i]);
    for (const unsigned lane : warp.lanes()) {
      const u64 place = places[lane] + i * sizeof(Piece);
      const auto value = static_cast<Piece>(in[lane]);
      changes |= read_piece<Piece>(place) ^ value;
      std::memcpy(reinterpret_cast<void*>(place), &value, sizeof value);
    }
  }
  if (visible && changes != 0) warp.note_change();
}

void load(Decoder& d) {
  const Transfer transfer = take_transfer(d, "relaxed acquire", "ca cg cs lu cv");
  if (transfer.space == Space::kGlobal) d.take("nc");
  take_prefetch_size(d);
  d.instruction().polls = transfer.ordered;
  const std::vector<Operand> results = d.destinations(transfer.type, transfer.count);
  const Address address = d.address(transfer.space);
  take_cache_policy(d);
  with_piece_type(transfer, [&]<typename Piece>(Piece) {
    d.emit([=](Warp& warp) { load_pieces<Piece>(warp, transfer, address, results); });
  });
  d.extend_destinations(transfer.type);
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
  with_piece_type(transfer, [&]<typename Piece>(Piece) {
    d.emit([=](Warp& warp) {
      store_pieces<std::make_unsigned_t<Piece>>(warp, transfer, address, values);
    });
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
  d.emit([=](Warp& warp) { warp.broadcast(result, kPoison); });  // it is opaque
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
