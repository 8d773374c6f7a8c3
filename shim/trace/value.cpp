#include "trace/value.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "real/memory.hpp"
#include "real/objects.hpp"

namespace gpushim::trace {
namespace {

constexpr std::size_t kLongestString = 16384;

constexpr auto kKinds = std::to_array<std::pair<std::string_view, Kind>>({
    {"i32", Kind::kI32},
    {"i64", Kind::kI64},
    {"u8", Kind::kU8},
    {"i8", Kind::kU8},
    {"u16", Kind::kU16},
    {"u32", Kind::kU32},
    {"u64", Kind::kU64},
    {"f32", Kind::kF32},
    {"f64", Kind::kF64},
    {"dim3", Kind::kDim3},
    {"str", Kind::kText},
    {"ptr", Kind::kPointer},
    {"bytes8", Kind::kPointer},
});

}  // namespace

Value float_value(float number) {
  std::array<char, 32> text{};
  double shortest = number;
  std::from_chars(text.begin(), std::to_chars(text.begin(), text.end(), number).ptr, shortest);
  return double_value(shortest);
}

Value double_value(double number) {
  if (std::isfinite(number)) return number;
  return std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
}

Kind kind_of(std::string_view type) {
  for (const auto& [name, kind] : kKinds) {
    if (name == type) return kind;
  }
  return type.starts_with("bytes") ? Kind::kBytes : Kind::kEnumeration;
}

std::vector<api::Parameter> parameters_of(const api::Call& call) {
  const auto library = real::object_at(call.binding().real);
  const bool versioned = library && call.function().library() != api::Library::kDriver;
  return call.function().parameters(versioned ? library->major_version() : 0);
}

Value decode(const api::Call& call, const api::Parameter& parameter, Kind kind) {
  const int slot = parameter.slot;
  switch (kind) {
    case Kind::kI32:
      return std::int64_t{call.get<std::int32_t>(slot)};
    case Kind::kI64:
      return call.get<std::int64_t>(slot);
    case Kind::kU8:
      return std::uint64_t{call.get<std::uint8_t>(slot)};
    case Kind::kU16:
      return std::uint64_t{call.get<std::uint16_t>(slot)};
    case Kind::kU32:
      return std::uint64_t{call.get<std::uint32_t>(slot)};
    case Kind::kU64:
      return call.get<std::uint64_t>(slot);
    case Kind::kF32:
      return float_value(call.get<float>(slot));
    case Kind::kF64:
      return double_value(call.get<double>(slot));
    case Kind::kDim3: {
      const auto xy = call.get<std::uint64_t>(slot);
      return std::vector<std::uint64_t>{xy & UINT32_MAX, xy >> 32,
                                        call.get<std::uint32_t>(slot + 1)};
    }
    case Kind::kText:
      if (const auto* text = call.get<const char*>(slot); real::peek<char>(text))
        return std::string(real::readable_string(text, kLongestString));
      [[fallthrough]];
    case Kind::kPointer:
      return hex(call.get<std::uint64_t>(slot));
    case Kind::kBytes:
      return fmt::format("({} bytes)", parameter.type.substr(sizeof "bytes" - 1));
    case Kind::kEnumeration:
      break;
  }
  const int number = call.get<int>(slot);
  const std::string_view label = api::enum_name(parameter.type, number);
  return label.empty() ? Value(std::int64_t{number}) : Value(std::string(label));
}

std::vector<Argument> decode_arguments(const api::Call& call) {
  std::vector<Argument> arguments;
  for (const api::Parameter& parameter : parameters_of(call))
    arguments.push_back({parameter.name, decode(call, parameter, kind_of(parameter.type))});
  return arguments;
}

}  // namespace gpushim::trace
