#pragma once

#include <optional>
#include <string>

#include "cache/digest.hpp"
#include "cache/store.hpp"

namespace gpushim::cache {

// Bytes by key, on disk. It holds no descriptor between calls. See docs/internals/cache.md.
class Cache {
 public:
  struct Usage {
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;
    std::vector<std::string> ignored;  // folders that another user could have changed
  };

  // `folder` may be "off".
  Cache(std::string folder, std::uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  bool is_on() const { return folder_ != "off"; }

  // Unset for an entry that is absent, damaged or not to be trusted.
  std::optional<std::string> find(const Digest& key) const;
  // What the entry counts towards the limit. Unset if it is absent.
  std::optional<std::uint64_t> size_of(const Digest& key) const;
  bool has(const Digest& key) const { return size_of(key).has_value(); }
  // Waits while another thread or process is making this entry.
  Turn take_turn(const Digest& key, std::chrono::milliseconds patience) const;
  std::optional<Error> store(const Digest& key, const std::string& content) const;

  // What find() can reach.
  Usage usage() const;
  // Removes this user's entries, and says how much that was.
  Result<Usage> clear() const;

 private:
  std::string folder_;
  std::uint64_t limit_;
};

}  // namespace gpushim::cache
