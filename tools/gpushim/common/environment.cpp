#include "common/environment.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "real/objects.hpp"

namespace gpushim::command {

namespace fs = std::filesystem;

std::string with_first(const std::string& name, const std::string& path) {
  std::vector<std::string> paths = {path};
  const std::string before = variable(name.c_str());
  for (const std::string_view other : split(before, ':')) {
    if (other != path) paths.emplace_back(other);
  }
  return join(paths, ":");
}

Result<std::string> shim_path() {
  const fs::path here = fs::path(real::program_path()).parent_path();
  const fs::path installed = here.parent_path() / "lib";
  for (const fs::path& folder : {here, installed}) {
    const std::string library = folder / "libgpushim.so";
    if (access(library.c_str(), R_OK) == 0) return library;
  }
  return make_error("libgpushim.so is in neither {} nor {}. Install gpushim again.", here.string(),
                    installed.string());
}

Result<Variables> preload_variables() {
  const auto found = shim_path();
  if (!found) return found.error();
  if (found->find(':') != std::string::npos)
    return Error{"the loader cannot preload from a path with a colon: " + *found};
  if (found->find(' ') == std::string::npos)
    return Variables{{"LD_PRELOAD", with_first("LD_PRELOAD", *found)}};
  // LD_PRELOAD is split at spaces too, and LD_LIBRARY_PATH is not.
  const fs::path library = *found;
  return Variables{{"LD_LIBRARY_PATH", with_first("LD_LIBRARY_PATH", library.parent_path())},
                   {"LD_PRELOAD", with_first("LD_PRELOAD", library.filename())}};
}

void set_variables(const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace gpushim::command
