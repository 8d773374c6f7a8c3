#include "ptx/lower/rule.hpp"

namespace gpushim::ptx {

Rules matrix_rules() { return {}; }

}  // namespace gpushim::ptx
