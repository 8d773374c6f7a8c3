#pragma once

#include <string_view>

#include "api/call.hpp"

namespace gpushim::calls {

struct HandlerRow {
  std::string_view name;  // also stands for its _ptsz form
  api::Handler handler;
  bool only_when_watching = false;  // see watch_launches()
};

// Null for a function that is only checked for failure.
const HandlerRow* find_handler(api::Function function);

}  // namespace gpushim::calls
