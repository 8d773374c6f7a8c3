#include "pack/donor.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "image/elf.hpp"
#include "image/fatbin.hpp"
#include "pack/manifest.hpp"
#include "pack/names.hpp"
#include "plan/capability.hpp"
#include "repair/packages.hpp"

namespace gpushim::pack {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::minutes kLongestIndexing(2);

Result<std::vector<Module>> modules_in(const std::string& path) {
  const auto file = map_file(path);
  if (!file) return file.error();
  const auto fault = [&](std::string_view words) { return Error{cat(path, ": ", words)}; };
  if (file->bytes.text().starts_with("PK\3\4"))
    return fault("it is an archive. Unpack it, and name the folder or the library in it");
  if (plan::is_nvidia_library(path)) return fault("gpushim takes no code from NVIDIA's libraries");

  Module module{path, file->mapping};
  Bytes bytes = file->bytes;
  if (image::is_elf(bytes)) {
    const auto elf = image::read_elf(bytes);
    if (!elf) return fault(elf.error().message);
    if (elf->header.e_machine != image::kCudaMachine) {
      const image::Section* section = elf->section(".nv_fatbin");
      std::vector<Module> modules;
      image::each_fatbin(section != nullptr ? section->content : Bytes(), [&](const auto& one) {
        modules.push_back({path, file->mapping, one, true});
        return true;
      });
      return modules;
    }
  } else if (bytes.text().starts_with('\xef')) {
    const auto text = read_text(path);
    if (!text) return text.error();
    const auto copy = std::make_shared<const std::string>(*text);
    bytes = Bytes(*copy);
    module.bytes = copy;
  }
  const auto container = image::read_container(bytes);
  if (!container) return fault(container.error().message);
  module.container = *container;
  return std::vector{module};
}

// In order, and each once however many links lead to it.
std::set<std::string> code_files_under(const std::string& folder) {
  std::set<std::string> found;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool named = name.ends_with(".so") || name.find(".so.") != std::string::npos ||
                       name.ends_with(".cubin") || name.ends_with(".fatbin") ||
                       name.ends_with(".ptx");
    std::error_code ignored;
    if (named && entry->is_regular_file(ignored)) found.insert(fs::canonical(*entry, ignored));
  }
  return found;
}

std::uint64_t digest(std::string_view name) { return repair::digest_of(name).low; }

// nvcc gives every image in a host file the same kernels. A bare fat binary has no such rule.
std::set<std::string> kernels_of(const Module& module) {
  const image::Image* lightest = lightest_image(module.container);
  std::set<std::string> names;
  for (const image::Image& image : module.container.images) {
    if (module.in_host_file && &image != lightest) continue;
    if (const auto inventory = inventory_of(image)) {
      for (const auto& [name, kernel] : inventory->kernels) names.insert(name);
    }
  }
  return names;
}

struct Release {
  std::string library;
  std::string version;
};

// The builds of one release for different CUDA versions are 2.10.0+cu128 or 2.6.2.post112.
std::optional<Release> release_by_package(const std::string& path) {
  const auto package = repair::package_of(path);
  if (!package) return std::nullopt;
  const std::string& version = package->version;
  return Release{package->name,
                 version.substr(0, std::min(version.find('+'), version.find(".post")))};
}

Release release_by_name(const std::string& path) {
  std::error_code error;
  const std::string name = fs::canonical(path, error).filename();
  const std::size_t end = name.find(".so.");
  if (end == std::string::npos) return {name};
  return {name.substr(0, end) + ".so", name.substr(end + sizeof ".so")};
}

}  // namespace

Result<std::vector<Module>> modules_at(const std::string& path) {
  std::vector<Module> modules;
  if (std::error_code error; !fs::is_directory(path, error)) {
    auto found = modules_in(path);
    if (!found) return found;
    modules = *std::move(found);
  } else {
    for (const std::string& file : code_files_under(path)) {
      if (const auto found = modules_in(file))
        modules.insert(modules.end(), found->begin(), found->end());
    }
  }
  if (modules.empty()) return Error{cat(path, ": it has no device code")};
  return modules;
}

Result<Donor> Donor::open(const std::string& path, const repair::Cache& cache) {
  auto modules = modules_at(path);
  if (!modules) return modules.error();
  Donor donor;
  donor.modules_ = *std::move(modules);
  const std::vector<Module>& all = donor.modules_;
  for (std::size_t first = 0, end = 0; first < all.size(); first = end) {
    while (end < all.size() && all[end].file == all[first].file) ++end;
    donor.index_file(first, end, cache);
  }
  if (donor.rows_.empty()) {
    const image::Image* image = lightest_image(all.front().container);
    const auto inventory = image != nullptr ? inventory_of(*image) : Inventory();
    return Error{cat(path, ": ", inventory ? "it has no kernels" : inventory.error().message)};
  }
  std::ranges::stable_sort(donor.rows_, {}, &Row::name);
  return donor;
}

void Donor::index_file(std::size_t first, std::size_t end, const repair::Cache& cache) {
  const repair::Digest key = repair::key_for("index of " + stamp_of(modules_[first].file));
  const auto find = [&] { return cache.is_on() ? cache.find(key) : std::nullopt; };
  auto record = find();
  const Turn turn = !record && cache.is_on() ? cache.take_turn(key, kLongestIndexing) : Turn();
  if (!record) record = find();
  if (!record) {
    record.emplace();
    for (std::size_t module = first; module < end; ++module) {
      for (const std::string& name : kernels_of(modules_[module])) {
        const Row row{digest(normalised(name)), digest(name), module - first};
        *record += Bytes(&row, sizeof row).text();
      }
    }
    if (cache.is_on()) cache.store(key, *record);
  }
  for (Bytes rest(*record); const auto row = rest.read<Row>(0); rest = rest.from(sizeof(Row))) {
    if (row->module < end - first) rows_.push_back({row->name, row->exact, first + row->module});
  }
}

std::span<const Donor::Row> Donor::rows_for(const std::string& kernel) const {
  return std::ranges::equal_range(rows_, digest(normalised(kernel)), {}, &Row::name);
}

Result<const Module*> Donor::module_with(const std::string& kernel,
                                         const Inventory& neighbours) const {
  const std::span<const Row> rows = rows_for(kernel);
  if (rows.size() <= 1) return rows.empty() ? nullptr : &modules_[rows.front().module];
  std::vector<std::size_t> shared(modules_.size());
  for (const auto& [name, neighbour] : neighbours.kernels) {
    for (const Row& row : rows_for(name)) ++shared[row.module];
  }
  const auto rank = [&, exact = digest(kernel)](const Row& row) {
    return std::pair(row.exact == exact, shared[row.module]);
  };
  const Row best = std::ranges::max(rows, {}, rank);
  if (std::ranges::any_of(rows, [&](const Row& row) {
        return rank(row) == rank(best) && row.exact != best.exact;
      })) {
    return Error{cat(modules_[best.module].file,
                     ": several source files of one name have a kernel of this name")};
  }
  return &modules_[best.module];
}

std::optional<std::string> release_difference(const std::string& original,
                                              const std::string& donor) {
  Release ours = release_by_name(original);
  Release theirs = release_by_name(donor);
  const bool same_file_name = ours.library == theirs.library;
  const auto our_package = release_by_package(original);
  const auto their_package = our_package ? release_by_package(donor) : std::nullopt;
  if (their_package) {
    ours = *our_package;
    theirs = *their_package;
  }
  // libfoo.so.1 may be libfoo.so.1.2.
  const bool alike = ours.version.empty() || theirs.version.empty() ||
                     cat(ours.version, '.').starts_with(cat(theirs.version, '.')) ||
                     cat(theirs.version, '.').starts_with(cat(ours.version, '.'));
  if (alike || (!same_file_name && ours.library != theirs.library)) return std::nullopt;
  return cat("it is of ", theirs.library, ' ', theirs.version, ", and the original is of ",
             ours.library, ' ', ours.version);
}

std::string stamp_of(const std::string& path) {
  struct stat file{};
  stat(path.c_str(), &file);
  return cat(file.st_dev, ' ', file.st_ino, ' ', file.st_size, ' ', file.st_ctim.tv_sec, ' ',
             file.st_ctim.tv_nsec);
}

}  // namespace gpushim::pack
