#pragma once

#include <string_view>

namespace gpushim::trace {

// False if the text was not written: descriptor 2 is closed, or now holds the program's data, or
// nobody is reading it.
bool write_to_standard_error(std::string_view text);

}  // namespace gpushim::trace
