#include "interp/types.hpp"

#include <unordered_map>

namespace simgpu::interp {
namespace {

// A block is a cluster of one, so shared::cluster is the block's own shared memory.
constexpr std::pair<std::string_view, Space> kSpaceNames[] = {
    {"global", Space::kGlobal},      {"shared", Space::kShared},
    {"local", Space::kLocal},        {"const", Space::kConst},
    {"param", Space::kParam},        {"reg", Space::kRegister},
    {"shared::cta", Space::kShared}, {"shared::cluster", Space::kShared},
    {"param::entry", Space::kParam}, {"param::func", Space::kParam}};

}  // namespace

std::optional<Type> find_type(std::string_view name) {
  using enum Type::Kind;
  static const std::unordered_map<std::string_view, Type> types = {
      {"pred", kPred},
      {"b1", {kBits, 1}},
      {"b8", {kBits, 8}},
      {"b16", {kBits, 16}},
      {"b32", kB32},
      {"b64", kB64},
      {"b128", {kBits, 128}},
      {"u2", {kUnsigned, 2}},
      {"u4", {kUnsigned, 4}},
      {"u8", {kUnsigned, 8}},
      {"u16", {kUnsigned, 16}},
      {"u32", {kUnsigned, 32}},
      {"u64", {kUnsigned, 64}},
      {"s2", {kSigned, 2}},
      {"s4", {kSigned, 4}},
      {"s8", {kSigned, 8}},
      {"s16", {kSigned, 16}},
      {"s32", {kSigned, 32}},
      {"s64", {kSigned, 64}},
      {"u16x2", {kUnsigned, 16, 2}},
      {"s16x2", {kSigned, 16, 2}},
      {"f16", {kFloat, 16, 1, &kF16}},
      {"f16x2", {kFloat, 16, 2, &kF16}},
      {"bf16", {kFloat, 16, 1, &kBf16}},
      {"bf16x2", {kFloat, 16, 2, &kBf16}},
      {"f32", kSingle},
      {"f32x2", {kFloat, 32, 2, &kF32}},
      {"tf32", {kFloat, 32, 1, &kTf32}},
      {"f64", {kFloat, 64, 1, &kF64}},
      {"e4m3", {kFloat, 8, 1, &kE4m3}},
      {"e4m3x2", {kFloat, 8, 2, &kE4m3}},
      {"e5m2", {kFloat, 8, 1, &kE5m2}},
      {"e5m2x2", {kFloat, 8, 2, &kE5m2}},
      {"e3m2", {kFloat, 8, 1, &kE3m2}},
      {"e3m2x2", {kFloat, 8, 2, &kE3m2}},
      {"e2m3", {kFloat, 8, 1, &kE2m3}},
      {"e2m3x2", {kFloat, 8, 2, &kE2m3}},
      {"e2m1", {kFloat, 4, 1, &kE2m1}},
      {"e2m1x2", {kFloat, 4, 2, &kE2m1}},
      {"texref", kB64},
      {"samplerref", kB64},
      {"surfref", kB64}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> find_space(std::string_view name) {
  for (const auto& [known, space] : kSpaceNames) {
    if (known == name) return space;
  }
  return std::nullopt;
}

std::string_view name_of(Space space) {
  for (const auto& [name, known] : kSpaceNames) {
    if (known == space) return name;
  }
  return "generic";
}

}  // namespace simgpu::interp
