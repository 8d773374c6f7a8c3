#pragma once

#include <string>
#include <utility>
#include <variant>

#include "base/text.hpp"

namespace gpushim {

// What was wrong and where, in words fit for the user.
struct Error {
  std::string message;
};

template <typename... Values>
Error make_error(fmt::format_string<Values...> format, Values&&... values) {
  return {fmt::vformat(format, fmt::make_format_args(values...))};
}

// A value, or the reason why there is none.
template <typename T, typename E = Error>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

}  // namespace gpushim
