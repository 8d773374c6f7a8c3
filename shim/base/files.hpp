#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace gpushim {

// A regular file mapped for reading; `bytes` are valid while a copy of this value lives.
struct MappedFile {
  Bytes bytes;
  std::shared_ptr<const void> mapping;
};

Result<MappedFile> map_file(const std::string& path);

// "WHAT: " and the words for errno.
Error system_error(std::string_view what);

// Makes the folder and its missing parents, private to the user. False, with errno, on failure.
bool make_private_folders(const std::string& path);

// The names in an open folder; none if it cannot be read.
std::vector<std::string> names_in(int folder);

// False, with errno, if not all of `text` was written.
bool write_all(int descriptor, std::string_view text,
               std::optional<std::uint64_t> offset = std::nullopt);

}  // namespace gpushim
