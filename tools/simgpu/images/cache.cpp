#include "simgpu/images/cache.hpp"

#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <filesystem>

#include "simgpu/images/bytes.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return gpushim::hex(hash.high64) + gpushim::hex(hash.low64);
}

std::filesystem::path entry_path(std::string_view key) {
  return std::filesystem::path(variable("SIMGPU_CACHE", SIMGPU_CACHE)) / digest(key);
}

// Without the padding that a file or a fat binary may have added.
std::string source_key(std::string_view cubin) {
  return fmt::format("source of {}", cubin.substr(0, cubin.find_last_not_of('\0') + 1));
}

}  // namespace

// An entry is the digest of the value, a newline and the value.
std::optional<std::string> find_cached(std::string_view key) {
  const std::string entry = read_file(entry_path(key)).value_or("");
  std::string value = entry.substr(entry.find('\n') + 1);
  if (!entry.starts_with(digest(value))) return std::nullopt;
  return value;
}

void store_cached(std::string_view key, std::string_view value) {
  const std::filesystem::path path = entry_path(key);
  const std::string draft = fmt::format("{}.{}", path.string(), gettid());
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (write_file(draft, fmt::format("{}\n{}", digest(value), value))) {
    std::filesystem::rename(draft, path, ignored);
  }
}

std::vector<std::string> find_sources(std::string_view cubin) {
  const auto joined = replaces_libraries() ? find_cached(source_key(cubin)) : std::nullopt;
  if (!joined) return {};
  const auto sources = gpushim::split(*joined, '\0');
  return {sources.begin(), sources.end()};
}

void store_sources(std::string_view cubin, const std::vector<std::string>& sources) {
  if (!sources.empty()) store_cached(source_key(cubin), gpushim::join(sources, {"\0", 1}));
}

}  // namespace simgpu
