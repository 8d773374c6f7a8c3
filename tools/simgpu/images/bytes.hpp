#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

// Bounds-checked reading of images. Whatever lies out of bounds fails with INVALID_IMAGE.
namespace simgpu {

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size);
// The text from `offset` to the next NUL.
std::string_view text_at(std::string_view bytes, std::uint64_t offset);

template <typename T>
T read(std::string_view bytes, std::uint64_t offset = 0) {
  T value{};
  slice(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// The driver gets images with no length, so these copy the program's memory without faulting.
std::string copy_memory(std::uintptr_t address, std::uint64_t size);
std::string copy_text(std::uintptr_t address);

std::optional<std::string> read_file(const std::string& path);
bool write_file(const std::string& path, std::string_view bytes);

}  // namespace simgpu
