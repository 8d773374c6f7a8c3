#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpushim::command::inspection {

// A file that cannot be read.
struct Unreadable {
  std::string path;
  std::string cause;
  bool named = false;  // on the command line

  std::string text() const { return path + ": " + cause; }
};

struct Entry {
  std::string path;
  std::uint64_t size = 0;
  bool named = false;
};

struct Listing {
  std::vector<Entry> entries;
  std::vector<Unreadable> problems;
};

// The named files, and the regular files below the named folders. A file that a folder holds under
// several names is listed once. Links are followed, except to a folder above themselves.
Listing list_files(const std::vector<std::string>& paths);

}  // namespace gpushim::command::inspection
