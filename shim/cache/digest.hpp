#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpushim::cache {

// 128 bits of xxHash. It tells contents apart and finds damage; it is no defence against forgery.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  friend bool operator==(const Digest&, const Digest&) = default;

  // 32 hexadecimal digits.
  std::string text() const;
};

Digest digest_of(std::string_view bytes);

// The cache's key for what `description` describes, as this build of gpushim would make it.
Digest key_for(std::string_view description);

}  // namespace gpushim::cache
