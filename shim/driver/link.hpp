#pragma once

#include "driver/registry.hpp"

// The handlers of the driver's linker.
namespace gpushim::driver {

std::uint64_t link_create(api::Call& call);
std::uint64_t link_add_data(api::Call& call);
std::uint64_t link_add_file(api::Call& call);
std::uint64_t link_complete(api::Call& call);
std::uint64_t link_destroy(api::Call& call);

// Whether the unit is a cubin that was linked from repaired or judged inputs. If so, it gets the
// treatments of their kernels.
bool adopt_linked(Unit& unit);

}  // namespace gpushim::driver
