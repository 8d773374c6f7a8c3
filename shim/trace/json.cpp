#include "trace/json.hpp"

#include <nlohmann/json.hpp>

namespace gpushim::trace {

Json::Json(std::string_view text)
    : text_(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {}

Json::Json(double number) : text_(nlohmann::json(number).dump()) {}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json made;
  made.text_ = "{}";
  for (const auto& [key, value] : members) made.add(key, value);
  return made;
}

void Json::add(std::string_view key, const Json& value) {
  insert(Json(key).text_ + ':' + value.text_);
}

void Json::insert(std::string_view item) {
  const char closer = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(item).push_back(closer);
}

}  // namespace gpushim::trace
