#include "base/release.hpp"

namespace gpushim {

const char* release() { return GPUSHIM_RELEASE; }

}  // namespace gpushim
