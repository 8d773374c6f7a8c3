#pragma once

namespace gpushim::hook {

// Makes every exported function find its real one again, for libraries have come or gone.
void forget_routes();

}  // namespace gpushim::hook
