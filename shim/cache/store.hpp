#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "base/turn.hpp"

namespace gpushim::cache {

// A subfolder of the cache that holds entries. It is judged once it is open and used only through
// that descriptor, so renaming things around it gains nothing.
class Store {
 public:
  static constexpr std::string_view kDraftSuffix = ".new";

  struct File {
    std::string name;
    std::uint64_t bytes = 0;
    timespec used{};
  };

  // Most entries are far smaller than the block that each takes on a disk.
  static std::uint64_t in_blocks(std::uint64_t bytes) {
    constexpr std::uint64_t kBlock = 4096;
    return (bytes + kBlock - 1) / kBlock * kBlock;
  }
  // A full store frees a tenth, so that it is not listed at every write.
  static std::uint64_t kept_of(std::uint64_t limit) { return limit - limit / 10; }

  // Those that exist in the cache's folder, trusted or not.
  static std::vector<Store> all_in(const std::string& cache);
  // The one that this user writes to, made if need be.
  static Result<Store> own_in(const std::string& cache);

  const std::string& path() const { return path_; }
  int operator*() const { return *folder_; }
  bool is_trusted() const;
  bool is_own() const;

  // Closed unless it is there, is no link and can be trusted.
  Descriptor open_entry(const std::string& name) const;
  // Entries and drafts, by the form of their names.
  std::vector<File> files() const;
  // A byte of the ledger. The lock only saves work.
  Turn take_turn(std::int64_t byte, std::chrono::milliseconds patience) const;
  // Counts `bytes` more, first removing the files used longest ago if they would exceed `limit`.
  void make_room(std::uint64_t bytes, std::uint64_t limit) const;
  // Removes the ledger, and the folder if that leaves it empty.
  void remove() const;

 private:
  Store(const Descriptor& cache, const std::string& cache_path, const std::string& name);
  std::uint64_t shrink_to(std::uint64_t bytes, std::uint64_t if_over) const;

  std::string path_;
  Descriptor folder_;
};

}  // namespace gpushim::cache
