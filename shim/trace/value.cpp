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

Value decode(const api::Call& call, const api::Parameter& parameter) {
  const auto [name, type, slot] = parameter;
  if (type == "i32") return std::int64_t{call.get<std::int32_t>(slot)};
  if (type == "i64") return call.get<std::int64_t>(slot);
  if (type == "u8" || type == "i8") return std::uint64_t{call.get<std::uint8_t>(slot)};
  if (type == "u16") return std::uint64_t{call.get<std::uint16_t>(slot)};
  if (type == "u32") return std::uint64_t{call.get<std::uint32_t>(slot)};
  if (type == "u64") return call.get<std::uint64_t>(slot);
  if (type == "f32") return float_value(call.get<float>(slot));
  if (type == "f64") return double_value(call.get<double>(slot));
  if (type == "dim3") {
    const auto xy = call.get<std::uint64_t>(slot);
    return std::vector<std::uint64_t>{xy & UINT32_MAX, xy >> 32, call.get<std::uint32_t>(slot + 1)};
  }
  if (type == "str") {
    const auto* text = call.get<const char*>(slot);
    if (real::peek<char>(text)) return std::string(real::readable_string(text, kLongestString));
  }
  if (type == "ptr" || type == "str" || type == "bytes8") return hex(call.get<std::uint64_t>(slot));
  if (type.starts_with("bytes")) return cat('(', type.substr(sizeof "bytes" - 1), " bytes)");
  const int number = call.get<int>(slot);
  const std::string_view label = api::enum_name(type, number);
  return label.empty() ? Value(std::int64_t{number}) : Value(std::string(label));
}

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

std::vector<Argument> decode_arguments(const api::Call& call) {
  const auto library = real::object_at(call.binding().real);
  const bool versioned = library && call.function().library() != api::Library::kDriver;
  std::vector<Argument> arguments;
  for (const auto& parameter :
       call.function().parameters(versioned ? library->major_version() : 0)) {
    arguments.push_back({parameter.name, decode(call, parameter)});
  }
  return arguments;
}

}  // namespace gpushim::trace
