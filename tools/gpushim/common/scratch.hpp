#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace gpushim::command {

// A private folder for as long as this lives. Its path is empty if none could be made.
class Scratch {
 public:
  Scratch() {
    std::error_code error;
    std::string pattern =
        std::filesystem::absolute(std::filesystem::temp_directory_path(error) / "gpushim-XXXXXX");
    if (!error && mkdtemp(pattern.data()) != nullptr) path = pattern;
  }
  ~Scratch() {
    std::error_code ignored;
    if (!path.empty()) std::filesystem::remove_all(path, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::filesystem::path path;
};

}  // namespace gpushim::command
