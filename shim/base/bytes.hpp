#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace gpushim {

// The one view through which bytes from outside are read. Nothing is read past its end.
class Bytes {
 public:
  constexpr Bytes() = default;
  constexpr explicit Bytes(std::string_view text) : text_(text) {}
  Bytes(const void* data, std::size_t size) : text_(static_cast<const char*>(data), size) {}

  std::string_view text() const { return text_; }
  std::size_t size() const { return text_.size(); }

  std::optional<Bytes> slice(std::uint64_t offset, std::uint64_t length) const {
    if (offset > size() || length > size() - offset) return std::nullopt;
    return Bytes(text_.substr(offset, length));
  }

  // Empty past the end.
  Bytes from(std::uint64_t offset) const { return Bytes(text_.substr(std::min(offset, size()))); }

  template <typename T>
  std::optional<T> read(std::uint64_t offset) const {
    const auto bytes = slice(offset, sizeof(T));
    if (!bytes) return std::nullopt;
    T value{};
    bytes->text_.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  // Up to the first NUL, or to the end.
  std::string_view string_at(std::uint64_t offset) const {
    const std::string_view rest = from(offset).text_;
    return rest.substr(0, rest.find('\0'));
  }

 private:
  std::string_view text_;
};

}  // namespace gpushim
