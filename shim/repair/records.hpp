#pragma once

#include "repair/translator.hpp"

// Translations as the cache holds them. Only the build that wrote a record reads it.
namespace gpushim::repair {

std::string encode(const Contents& contents);
std::string encode(const Translation& translation);

// False if `record` is not one. A translation's `entry.original` and `cached` are not recorded.
bool decode(std::string_view record, Contents& contents);
bool decode(std::string_view record, Translation& translation);

}  // namespace gpushim::repair
