#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/result.hpp"

// Wheels, conda packages, tar files and static libraries. Errors do not name the file.
namespace gpushim::command::inspection {

// Enough of a file's start to tell its format.
inline constexpr std::size_t kStartSize = 512;

bool is_archive(Bytes start);
bool is_static_library(Bytes start);
bool is_zip(Bytes start);

// How much one archive may unpack to, with the archives inside it.
class Allowance {
 public:
  explicit Allowance(std::uint64_t archive_size);
  std::optional<Error> take(std::uint64_t bytes);

 private:
  std::uint64_t most_;
  std::uint64_t taken_ = 0;
};

struct Members {
  std::function<bool(const std::string& name, Bytes start)> wanted;
  // `copy` is the path of a temporary file, which lasts while it is open or mapped.
  std::function<void(const std::string& name, const std::string& copy)> visit;
  std::function<void(std::uint64_t bytes_read)> progress;
};

std::optional<Error> each_member(const std::string& path, Allowance& allowance,
                                 const Members& members);

// Unpacks nothing of a zip file. Empty if the archive cannot be read.
std::vector<std::string> member_names(const std::string& path);

}  // namespace gpushim::command::inspection
