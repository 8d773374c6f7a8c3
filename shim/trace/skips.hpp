#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plan/names.hpp"

namespace gpushim::trace {

// The reason to give if GPUSHIM_SKIP turns this repair off. `kernel` is the mangled name and `file`
// a path; whatever is not known is left empty.
std::optional<std::string> turned_off(plan::Method method, const std::string& kernel = {},
                                      std::string_view file = {});

}  // namespace gpushim::trace
