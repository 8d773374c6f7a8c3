#include "cache/store.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "cache/path.hpp"
#include "trace/output.hpp"

namespace gpushim::cache {
namespace {

constexpr const char* kLedger = "ledger";
constexpr const char* kCommonStore = "kernels";
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

std::string store_of(uid_t user) { return fmt::format("{}-{}", kCommonStore, user); }

// With an access control list, the group's bits are the most that any other user is granted.
bool only_we_or_root_can_write(const Descriptor& file) {
  const auto status = file.status();
  return status && (status->st_uid == geteuid() || status->st_uid == 0) &&
         (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool is_ours(const Descriptor& file) {
  const auto status = file.status();
  return status && status->st_uid == geteuid();
}

bool is_entry_name(std::string_view name) {
  constexpr std::size_t kDigits = 32;
  if (name.ends_with(Store::kDraftSuffix)) name.remove_suffix(Store::kDraftSuffix.size());
  return name.size() == kDigits && name.find_first_not_of("0123456789abcdef") == name.npos;
}

// The ledger holds the store's size, so that a write need not list the folder; twice, so that
// damage shows.
using Tally = std::array<std::uint64_t, 2>;

std::optional<std::uint64_t> read_tally(const Descriptor& ledger) {
  Tally tally{};
  const bool whole = pread(*ledger, tally.data(), sizeof tally, 0) == sizeof tally;
  return whole && tally[0] == ~tally[1] ? std::optional(tally[0]) : std::nullopt;
}

}  // namespace

Store::Store(const Descriptor& cache, const std::string& cache_path, const std::string& name)
    : path_(fmt::format("{}/{}", cache_path, name)),
      folder_(openat(*cache, name.c_str(), kFolderFlags | O_NOFOLLOW)) {}

std::vector<Store> Store::all_in(const std::string& cache) {
  const auto top = open_cache_folder(cache, false);
  if (!top) return {};
  std::vector<Store> stores;
  // Root may have filled an image's cache in a folder that all can write to.
  for (const std::string& name :
       std::set<std::string>{kCommonStore, store_of(geteuid()), store_of(0)}) {
    if (Store store(*top, cache, name); store.folder_) stores.push_back(std::move(store));
  }
  return stores;
}

Result<Store> Store::own_in(const std::string& cache) {
  const auto opened = open_cache_folder(cache, true);
  if (!opened) return opened.error();
  const Descriptor& top = *opened;
  const std::string name =
      is_ours(top) && only_we_or_root_can_write(top) ? kCommonStore : store_of(geteuid());
  if (mkdirat(*top, name.c_str(), S_IRWXU) != 0 && errno != EEXIST) return system_error(cache);
  Store store(top, cache, name);
  if (!store.folder_ && (errno == ELOOP || errno == ENOTDIR))
    return Error{store.path_ + " is a link or a file, not a folder"};
  if (!store.folder_) return system_error(store.path_);
  if (!store.is_own()) return Error{store.path_ + " belongs to another user"};
  if (!store.is_trusted()) return Error{"other users can write to " + store.path_};
  return store;
}

bool Store::is_trusted() const { return only_we_or_root_can_write(folder_); }
bool Store::is_own() const { return is_ours(folder_); }

Descriptor Store::open_entry(const std::string& name) const {
  Descriptor file(openat(*folder_, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return file && is_trusted() && only_we_or_root_can_write(file) ? std::move(file) : Descriptor();
}

std::vector<Store::File> Store::files() const {
  std::vector<File> found;
  for (const std::string& name : names_in(*folder_)) {
    struct stat status{};
    if (is_entry_name(name) && fstatat(*folder_, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
      found.push_back({name, static_cast<std::uint64_t>(status.st_size), status.st_mtim});
  }
  return found;
}

Turn Store::take_turn(std::int64_t byte, std::chrono::milliseconds patience) const {
  constexpr int kFlags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  return {Descriptor(openat(*folder_, kLedger, kFlags, S_IRUSR | S_IWUSR)), byte, patience};
}

std::uint64_t Store::shrink_to(std::uint64_t bytes, std::uint64_t if_over) const {
  std::vector<File> all = files();
  std::uint64_t total = 0;
  for (const File& file : all) total += in_blocks(file.bytes);
  if (total <= if_over) return total;
  std::ranges::sort(
      all, {}, [](const File& file) { return std::pair(file.used.tv_sec, file.used.tv_nsec); });
  for (const File& file : all) {
    if (total <= bytes) break;
    if (unlinkat(*folder_, file.name.c_str(), 0) == 0) total -= in_blocks(file.bytes);
  }
  return total;
}

// The count goes up before the entry is written, so a kill leaves it too high, never too low.
void Store::make_room(std::uint64_t bytes, std::uint64_t limit) const {
  const Turn turn = take_turn(0, std::chrono::seconds(5));
  const std::uint64_t taken = in_blocks(bytes);
  const std::uint64_t room = limit - std::min(taken, limit);
  auto total = read_tally(turn.file());
  if (!total || *total > room) total = shrink_to(kept_of(room), room);
  const Tally tally{*total + taken, ~(*total + taken)};
  trace::write_quietly(*turn.file(), Bytes(tally.data(), sizeof tally).text());
}

void Store::remove() const {
  unlinkat(*folder_, kLedger, 0);
  rmdir(path_.c_str());
}

}  // namespace gpushim::cache
