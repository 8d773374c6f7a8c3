#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace gpushim {

namespace fs = std::filesystem;

// Gives each test a folder of its own.
class InScratch : public testing::Test {
 protected:
  InScratch() {
    std::string name = testing::TempDir() + "gpushim [test] XXXXXX";
    scratch = mkdtemp(name.data());
  }
  ~InScratch() override { fs::remove_all(scratch); }

  static std::string read(const fs::path& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
  }

  static void write(const fs::path& path, std::string_view text) { std::ofstream(path) << text; }

  static auto open_descriptors() {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  }

  fs::path scratch;
};

}  // namespace gpushim
