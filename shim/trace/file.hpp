#pragma once

#include <string>
#include <string_view>

namespace gpushim::trace {

// Where a process's events go. The file is made at the first line, and is open only while a line
// is written, because programs close and reuse descriptors that are not theirs.
class TraceFile {
 public:
  void append(std::string_view line);

 private:
  bool create();
  void give_up(const std::string& what);

  std::string path_;
  bool broken_ = false;
};

}  // namespace gpushim::trace
