// Memory order, scopes and fences. A replacement may order more than the original, never less.
#include "ptx/lower/rule.hpp"

namespace gpushim::ptx {
namespace {

constexpr std::string_view kOrders = "relaxed|acquire|release|acq_rel";
constexpr std::string_view kScopes = "cta|gpu|sys";

void emit_membar(const Instruction& in, Emitter& out) {
  out.emit("membar.$level;", {{"level", in.has("cta|sys") ? in.find(kScopes) : "gl"}});
}

void fence_around(const Instruction& in, Emitter& out) {
  const bool is_atomic = in.name() == "atom" || in.name() == "red";
  if (in.has("release|acq_rel")) emit_membar(in, out);
  out.emit(is_atomic ? in.without(kOrders) : in.without(kScopes).with(kOrders, "volatile"));
  if (in.has("acquire|acq_rel")) emit_membar(in, out);
}

void mmio_as_volatile(const Instruction& in, Emitter& out) {
  out.emit(in.without("relaxed|sys").with("mmio", "volatile"));
}

void widen_scope(const Instruction& in, Emitter& out) { out.emit(in.with("cluster", "gpu")); }
void drop_scope(const Instruction& in, Emitter& out) { out.emit(in.without(kScopes)); }
void drop_weak(const Instruction& in, Emitter& out) { out.emit(in.without("weak")); }

void full_fence(const Instruction& in, Emitter& out) {
  if (in.has("proxy")) out.emit("fence.proxy.async;");
  out.emit("fence.acq_rel.$scope;", {{"scope", in.find("cta|cluster|gpu|sys")}});
}

// Before sm_90 nothing goes through these proxies: what would is refused.
void drop_without_proxy(const Instruction& /*in*/, Emitter& out) {
  if (out.sm() >= 90) out.refuse("this proxy fence needs a newer driver");
}

void alias_membar(const Instruction& /*in*/, Emitter& out) { out.emit("membar.proxy.alias;"); }

constexpr Rule kOrderRules[] = {
    {"fence sync_restrict::*", {90, {8, 6}}, full_fence},
    {"fence mbarrier_init", {90, {8, 0}}, full_fence},
    {"fence|membar proxy tensormap::generic", {90, {8, 3}}, drop_without_proxy},
    {"fence|membar proxy async", {90, {8, 0}}, drop_without_proxy},
    {"fence|membar proxy alias",
     {60, {7, 5}},
     nullptr,
     "a fence between aliases needs sm_60 and PTX 7.5"},
    {"fence proxy alias", {70, {7, 5}}, alias_membar},
    {"fence acquire|release !proxy|mbarrier_init", {90, {8, 6}}, full_fence},
    {"ld|st|atom|red|fence cluster", {90, {7, 8}}, widen_scope},
    {"fence", {70, {6, 0}}, emit_membar},
    {"ld|st mmio", {70, {8, 2}}, mmio_as_volatile},
    {"ld|st weak", {70, {6, 0}}, drop_weak},
    {"ld|st|atom|red relaxed|acquire|release|acq_rel", {70, {6, 0}}, fence_around},
    {"atom|red sys", {60, {5, 0}}, nullptr, "atomics across the whole system need sm_60"},
    {"atom|red cta|gpu", {60, {5, 0}}, drop_scope},
};

}  // namespace

Rules order_rules() { return kOrderRules; }

}  // namespace gpushim::ptx
