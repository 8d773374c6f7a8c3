#pragma once

#include <string>

namespace gpushim::trace {

// Of the event that starts a trace, as write_event() takes them.
std::string process_fields();

// The GNU build id of a loaded file, in hexadecimal. Empty if it has none, or is not loaded.
std::string build_id_of(const std::string& path);

}  // namespace gpushim::trace
