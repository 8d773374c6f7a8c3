#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "api/call.hpp"

namespace gpushim::trace {

// A decoded argument. Pointers and enumerations are text.
using Value =
    std::variant<std::int64_t, std::uint64_t, double, std::string, std::vector<std::uint64_t>>;

// The float as its shortest decimal, so that 0.1f does not read 0.10000000149.
Value float_value(float number);
// JSON has no number for NaN and the infinities.
Value double_value(double number);

struct Argument {
  std::string_view name;
  Value value;
};

// How a type of the API table is shown.
enum class Kind {
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF32,
  kF64,
  kDim3,
  kText,
  kPointer,
  kBytes,
  kEnumeration
};

Kind kind_of(std::string_view type);
// As the library that the call reaches declares them.
std::vector<api::Parameter> parameters_of(const api::Call& call);
Value decode(const api::Call& call, const api::Parameter& parameter, Kind kind);

std::vector<Argument> decode_arguments(const api::Call& call);

}  // namespace gpushim::trace
