#pragma once

namespace gpushim {

// gpushim's own version, such as "0.1.0".
const char* release();

}  // namespace gpushim
