#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pack/inventory.hpp"
#include "repair/cache.hpp"

namespace gpushim::pack {

// One module of a file. The container's bytes are valid while `bytes` lives.
struct Module {
  std::string file;
  std::shared_ptr<const void> bytes;
  image::Container container;
  bool in_host_file = false;
};

// Those of a cubin, a fat binary, PTX, a host file, or all such files under a folder. This reads
// headers only. It is an error if there are none.
Result<std::vector<Module>> modules_at(const std::string& path);

// Modules, and which of them has which kernel.
class Donor {
 public:
  // Each file's index is made once, and kept in the cache.
  static Result<Donor> open(const std::string& path, const repair::Cache& cache);

  // The module that has the kernel, by its normalised name, or null. Several files may have a
  // kernel of one name, so this takes the one that has most of `neighbours`' kernels too. It is an
  // error if that leaves a choice between kernels that may differ.
  Result<const Module*> module_with(const std::string& kernel, const Inventory& neighbours) const;

 private:
  struct Row {
    std::uint64_t name;   // the digest of the normalised name
    std::uint64_t exact;  // and that of the name itself
    std::uint64_t module;
  };

  void index_file(std::size_t first, std::size_t end, const repair::Cache& cache);
  std::span<const Row> rows_for(const std::string& kernel) const;

  std::vector<Module> modules_;
  std::vector<Row> rows_;  // sorted by name
};

// Words for it if the two files are known to be of different releases of one library.
std::optional<std::string> release_difference(const std::string& original,
                                              const std::string& donor);

// Changes whenever the file or folder does.
std::string stamp_of(const std::string& path);

}  // namespace gpushim::pack
