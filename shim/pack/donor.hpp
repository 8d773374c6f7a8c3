#pragma once

#include <span>
#include <string>
#include <vector>

#include "cache/cache.hpp"
#include "pack/inventory.hpp"
#include "pack/modules.hpp"

namespace gpushim::pack {

// Modules, and which of them has which kernel.
class Donor {
 public:
  // Each file's index is made once, and kept in the cache.
  static Result<Donor> open(const std::string& path, const cache::Cache& cache);

  // The module that has the kernel, by its normalised name, or null. Several modules may have a
  // kernel of one name, so this takes the one that is most like the original, which is in `file`
  // and has `neighbours`. It is an error if that leaves a choice between kernels that may differ.
  Result<const Module*> module_with(const std::string& kernel, std::string_view file,
                                    const Inventory& neighbours) const;

  // Whether two of its modules have different code under this name, as static kernels may.
  bool has_duplicates(const std::string& kernel) const;

 private:
  struct Row {
    std::uint64_t name;   // the digest of the normalised name
    std::uint64_t exact;  // and that of the name itself
    std::uint64_t module;
    std::uint64_t code;  // the digest of the kernel's code
    std::uint64_t form;  // and that of its image's kind and architecture
  };

  static void add_rows(std::string& record, const Module& module, std::size_t number);
  void index_file(std::size_t first, std::size_t end, const cache::Cache& cache);
  std::span<const Row> rows_for(const std::string& kernel) const;

  std::vector<Module> modules_;
  std::vector<std::size_t> kernel_counts_;  // of each module
  std::vector<Row> rows_;                   // sorted by name
};

// Words for it if the two files are known to be of different releases of one library.
std::optional<std::string> release_difference(const std::string& original,
                                              const std::string& donor);

// Changes whenever the file or folder does.
std::string stamp_of(const std::string& path);

}  // namespace gpushim::pack
