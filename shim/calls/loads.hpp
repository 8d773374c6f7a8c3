#pragma once

#include "api/call.hpp"

// The handlers that load and unload modules and libraries.
namespace gpushim::calls {

std::uint64_t module_load(api::Call& call);
std::uint64_t module_load_data(api::Call& call);
std::uint64_t module_load_data_ex(api::Call& call);
std::uint64_t library_load_data(api::Call& call);
std::uint64_t library_load_from_file(api::Call& call);
std::uint64_t unload(api::Call& call);

}  // namespace gpushim::calls
