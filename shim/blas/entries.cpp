#include "blas/entries.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.hpp"

namespace gpushim::blas {
namespace {

constexpr std::string_view kWideEnding = "_64";
constexpr std::size_t kMostArguments = 23;

enum class Width { kInt, kSize, kWord };  // kSize is an int, but in the "_64" forms

// In the order of the entry's parameters.
template <typename Visit>
void each_argument(const Entry& entry, Arguments& arguments, Visit visit) {
  const auto operand = [&](Arguments::Operand& one) {
    visit(one.address, Width::kWord);
    if (entry.typing != Typing::kByName) visit(one.type, Width::kInt);
    visit(one.ld, Width::kSize);
    if (entry.batching == Batching::kStrided) visit(one.stride, Width::kWord);
  };
  visit(arguments.handle, Width::kWord);
  visit(arguments.transa, Width::kInt);
  visit(arguments.transb, Width::kInt);
  for (std::int64_t* size : {&arguments.m, &arguments.n, &arguments.k}) visit(*size, Width::kSize);
  visit(arguments.alpha, Width::kWord);
  operand(arguments.a);
  operand(arguments.b);
  visit(arguments.beta, Width::kWord);
  operand(arguments.c);
  if (entry.batching != Batching::kNone) visit(arguments.batches, Width::kSize);
  if (entry.typing != Typing::kAll) return;
  visit(arguments.compute, Width::kInt);
  visit(arguments.algorithm, Width::kInt);
}

}  // namespace

bool is_64_bit(api::Function function) { return function.plain_name().ends_with(kWideEnding); }

const Entry* entry_of(api::Function function) {
  std::string_view name = function.name();
  if (name.ends_with(kWideEnding)) name.remove_suffix(kWideEnding.size());
  const auto* entry = std::ranges::find(kEntries, name, &Entry::name);
  return entry != kEntries.end() ? entry : nullptr;
}

const Entry* entry_for(Batching batching, Typing typing, const Arguments& arguments, Type compute) {
  const bool uniform = arguments.a.data_type() == compute && arguments.c.data_type() == compute;
  if (typing == Typing::kByName && !uniform) return nullptr;
  const auto* entry = std::ranges::find_if(kEntries, [&](const Entry& row) {
    return row.batching == batching && row.typing == typing &&
           (typing == Typing::kAll || row.type == compute);
  });
  return entry != kEntries.end() ? entry : nullptr;
}

Arguments arguments_of(const api::Call& call, const Entry& entry) {
  const auto type = static_cast<std::int64_t>(entry.type);
  Arguments arguments{
      .a = {.type = type}, .b = {.type = type}, .c = {.type = type}, .compute = type};
  const bool wide = is_64_bit(call.function());
  int slot = 0;
  each_argument(entry, arguments, [&](std::int64_t& value, Width width) {
    const bool whole = width == Width::kWord || (width == Width::kSize && wide);
    value = whole ? call.get<std::int64_t>(slot) : call.get<std::int32_t>(slot);
    ++slot;
  });
  return arguments;
}

// Every argument is an integer or a pointer, and the ABI lets a caller pass more than are taken.
int call_entry(const Library& library, const Entry& entry, Arguments arguments) {
  std::array<std::int64_t, kMostArguments> words{};
  std::size_t count = 0;
  bool wide = false;
  each_argument(entry, arguments, [&](std::int64_t value, Width width) {
    words.at(count++) = value;
    wide = wide || (width == Width::kSize && !std::in_range<std::int32_t>(value));
  });
  const std::string name = fmt::format("{}{}", entry.name, wide ? kWideEnding : "");
  return std::apply([&](auto... word) { return library.call(name.c_str(), word...); }, words);
}

}  // namespace gpushim::blas
