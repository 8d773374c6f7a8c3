#pragma once

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace gpushim::image {

// An ELF file's table of names. They may share their text, so without a limit finding their ends
// takes quadratic time.
class StringTable {
 public:
  // `what` is for the error, as in "section names".
  StringTable(Bytes table, Bytes file, std::string_view what)
      : table_(table), left_(kMostSharing * file.size()), what_(what) {}

  Result<std::string_view> at(std::uint64_t offset) {
    const std::string_view name = table_.string_at(offset);
    if (name.size() > left_)
      return make_error("the ELF file's {} are over {} times its size", what_, kMostSharing);
    left_ -= name.size();
    return name;
  }

 private:
  static constexpr std::uint64_t kMostSharing = 8;

  Bytes table_;
  std::uint64_t left_;
  std::string_view what_;
};

}  // namespace gpushim::image
