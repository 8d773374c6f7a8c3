#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace gpushim::trace {

// The text of a JSON value. The library writes the strings and fractions. Its own objects and
// arrays are not used, as their destructors allocate, and so end a program that is out of memory.
class Json {
 public:
  // Bytes that are not UTF-8 become U+FFFD.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(double number);
  Json(bool truth) : text_(truth ? "true" : "false") {}
  Json(std::integral auto number) : text_(std::to_string(number)) {}

  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});

  template <typename Range, typename Convert>
  static Json array(const Range& items, Convert convert) {
    Json made;
    made.text_ = "[]";
    for (const auto& item : items) made.insert(Json(convert(item)).text_);
    return made;
  }

  template <typename Range>
  static Json array(const Range& items) {
    return array(items, [](const auto& item) { return Json(item); });
  }

  // To an object.
  void add(std::string_view key, const Json& value);

  const std::string& text() const { return text_; }
  // An object as write_event() takes it.
  std::string_view fields() const { return std::string_view(text_).substr(1); }

 private:
  Json() = default;
  void insert(std::string_view item);

  std::string text_;
};

}  // namespace gpushim::trace
