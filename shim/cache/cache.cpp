#include "cache/cache.hpp"

#include <fcntl.h>
#include <lz4.h>

#include <cstdio>

#include "base/files.hpp"
#include "base/text.hpp"
#include "trace/output.hpp"

namespace gpushim::cache {
namespace {

constexpr std::size_t kLargestEntry = LZ4_MAX_INPUT_SIZE;

// The content follows, in LZ4.
struct EntryHeader {
  Digest checksum;  // of all that comes after it
  Digest key;
  std::uint64_t size;
};

Digest checksum_of(Bytes entry) { return digest_of(entry.from(sizeof(Digest)).text()); }

std::string seal(const Digest& key, const std::string& content) {
  const int size = static_cast<int>(content.size());
  const int most = LZ4_compressBound(size);
  EntryHeader header{{}, key, content.size()};
  std::string entry(sizeof header + most, '\0');
  entry.resize(sizeof header +
               LZ4_compress_default(content.data(), &entry[sizeof header], size, most));
  std::memcpy(entry.data(), &header, sizeof header);
  header.checksum = checksum_of(Bytes(entry));
  std::memcpy(entry.data(), &header, sizeof header);
  return entry;
}

std::optional<std::string> unseal(const Digest& key, Bytes entry) {
  const auto header = entry.read<EntryHeader>(0);
  if (!header || header->key != key || header->size > kLargestEntry ||
      header->checksum != checksum_of(entry))
    return std::nullopt;
  const Bytes packed = entry.from(sizeof(EntryHeader));
  std::string content(header->size, '\0');
  const int size = static_cast<int>(header->size);
  if (LZ4_decompress_safe(packed.text().begin(), content.data(), static_cast<int>(packed.size()),
                          size) != size)
    return std::nullopt;
  return content;
}

void count(Cache::Usage& usage, const Store::File& file) {
  usage.entries += file.name.ends_with(Store::kDraftSuffix) ? 0 : 1;
  usage.bytes += file.bytes;
}

}  // namespace

std::optional<std::string> Cache::find(const Digest& key) const {
  for (const Store& store : Store::all_in(folder_)) {
    const Descriptor file = store.open_entry(key.text());
    const auto entry = file ? file.content(kLargestEntry) : std::nullopt;
    auto content = entry ? unseal(key, Bytes(*entry)) : std::nullopt;
    if (!content) continue;
    futimens(*file, nullptr);  // access times are often not kept
    return content;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> Cache::size_of(const Digest& key) const {
  for (const Store& store : Store::all_in(folder_)) {
    if (const auto status = store.open_entry(key.text()).status())
      return Store::in_blocks(status->st_size);
  }
  return std::nullopt;
}

Turn Cache::take_turn(const Digest& key, std::chrono::milliseconds patience) const {
  const auto store = Store::own_in(folder_);
  // Byte 0 guards the ledger itself, and some file systems lock only the first 2 GB.
  const auto byte = static_cast<std::int64_t>(1 + (key.low >> 34));
  return store ? store->take_turn(byte, patience) : Turn();
}

// There is no fsync: what a power cut tears fails its checksum.
std::optional<Error> Cache::store(const Digest& key, const std::string& content) const {
  const auto store = Store::own_in(folder_);
  if (!store) return store.error();
  if (content.size() > kLargestEntry) return Error{"an entry may not be larger than 2 GB"};
  const std::string entry = seal(key, content);
  if (entry.size() > limit_)
    return make_error("an entry of {} bytes is more than GPUSHIM_CACHE_SIZE", entry.size());
  store->make_room(entry.size(), limit_);

  const int folder = **store;
  const std::string name = key.text();
  const std::string draft = fmt::format("{}{}", name, Store::kDraftSuffix);
  unlinkat(folder, draft.c_str(), 0);  // a killed writer's
  const Descriptor file(
      openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file && trace::write_quietly(*file, entry) &&
      renameat(folder, draft.c_str(), folder, name.c_str()) == 0)
    return std::nullopt;
  // Another process is writing the same entry, or has cleared the cache.
  if (errno == EEXIST || errno == ENOENT) return std::nullopt;
  Error error = system_error(store->path());
  unlinkat(folder, draft.c_str(), 0);
  return error;
}

Cache::Usage Cache::usage() const {
  Usage usage;
  if (!is_on()) return usage;
  for (const Store& store : Store::all_in(folder_)) {
    if (!store.is_trusted()) {
      usage.ignored.push_back(store.path());
      continue;
    }
    for (const Store::File& file : store.files()) count(usage, file);
  }
  return usage;
}

Result<Cache::Usage> Cache::clear() const {
  Usage removed;
  for (const Store& store : Store::all_in(folder_)) {
    if (!store.is_own()) continue;
    for (const Store::File& file : store.files()) {
      if (unlinkat(*store, file.name.c_str(), 0) != 0 && errno != ENOENT)
        return system_error(fmt::format("{}/{}", store.path(), file.name));
      count(removed, file);
    }
    store.remove();
  }
  return removed;
}

}  // namespace gpushim::cache
