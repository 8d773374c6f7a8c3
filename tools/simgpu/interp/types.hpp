#pragma once

#include <optional>
#include <string_view>

#include "interp/floats.hpp"

namespace simgpu::interp {

struct Type {
  enum class Kind { kBits, kUnsigned, kSigned, kFloat, kPredicate };
  Kind kind = Kind::kBits;
  unsigned width = 0;  // of one element
  unsigned count = 1;  // elements packed in a register
  const Format* format = nullptr;

  bool operator==(const Type&) const = default;
  bool is_signed() const { return kind == Kind::kSigned; }
  bool is_float() const { return kind == Kind::kFloat; }
  unsigned bytes() const { return (width * count + 7) / 8; }
  // For integers: the value sign- or zero-extended to 64 bits, and as a number.
  u64 extended(u64 bits) const { return extend(bits, width, is_signed()); }
  i128 number(u64 bits) const {
    return is_signed() ? i128{extend(bits, width, true)} : i128{bits & ones(width)};
  }
  u64 element(u64 bits, unsigned index) const { return field(bits, index * width, width); }
};

inline constexpr Type kPred{Type::Kind::kPredicate, 1};
inline constexpr Type kB32{Type::Kind::kBits, 32};
inline constexpr Type kB64{Type::Kind::kBits, 64};
inline constexpr Type kSingle{Type::Kind::kFloat, 32, 1, &kF32};

// `name` has no dot: "f16x2".
std::optional<Type> find_type(std::string_view name);

enum class Space { kGeneric, kGlobal, kShared, kLocal, kConst, kParam, kRegister };

// "shared", "shared::cta" and so on.
std::optional<Space> find_space(std::string_view name);
std::string_view name_of(Space space);

}  // namespace simgpu::interp
