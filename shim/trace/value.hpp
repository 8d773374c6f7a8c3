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

std::vector<Argument> decode_arguments(const api::Call& call);

}  // namespace gpushim::trace
