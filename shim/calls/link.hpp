#pragma once

#include "modules/registry.hpp"

// The handlers of the driver's linker.
namespace gpushim::calls {

std::uint64_t link_create(api::Call& call);
std::uint64_t link_add_data(api::Call& call);
std::uint64_t link_add_file(api::Call& call);
std::uint64_t link_complete(api::Call& call);
std::uint64_t link_destroy(api::Call& call);

// If the module is a cubin with a link's record, takes that in. Returns the status for the program,
// which has been explained, if the cubin must not run in this process.
int adopt_linked(const api::Call& call, modules::LoadedModule& module);

}  // namespace gpushim::calls
