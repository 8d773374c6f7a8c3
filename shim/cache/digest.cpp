#include "cache/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/release.hpp"
#include "base/text.hpp"

namespace gpushim::cache {

std::string Digest::text() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Digest key_for(std::string_view description) {
  constexpr std::string_view kSource =
#include "source_digest.inc"
      ;
  return digest_of(fmt::format("{} {} {}", release(), kSource, description));
}

}  // namespace gpushim::cache
