#pragma once

#include <nlohmann/json.hpp>

namespace gpushim::trace {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
inline std::string text_of(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// An object as write_event() takes it.
inline std::string fields_of(const Json& object) { return text_of(object).substr(1); }

}  // namespace gpushim::trace
