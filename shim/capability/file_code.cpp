#include "capability/file_code.hpp"

#include <functional>
#include <map>
#include <mutex>

#include "base/files.hpp"
#include "base/shared_state.hpp"
#include "image/embedded.hpp"
#include "image/empty.hpp"
#include "image/host_file.hpp"

namespace gpushim::capability {
namespace {

// The second argument says that the module is relocatable. Returns false to stop.
using VisitModule = std::function<bool(const image::Container&, bool)>;

struct CodeSizes {
  std::mutex mutex;
  std::map<std::pair<std::string, CodeForm>, std::uint64_t> by_file;
};

void with_elf(const std::string& path, const std::function<void(const image::Elf&)>& use) {
  const auto file = map_file(path);
  if (const auto elf = file ? image::read_elf(file->bytes) : file.error()) use(*elf);
}

void each_module_in(const image::Elf& elf, CodeForm form, const VisitModule& visit) {
  if (form == CodeForm::kFatBinaries) image::each_module(elf, visit);
  for (const image::Section& section : elf.sections) {
    if (form != CodeForm::kPtxStrings || (section.name != ".rodata" && section.name != ".data"))
      continue;
    for (const image::Container& module : image::embedded_ptx(section.content))
      visit(module, false);
  }
}

std::uint64_t size_in(const image::Elf& elf, CodeForm form) {
  // Empty modules matter only in a small section, and a large one is slow to walk.
  constexpr std::uint64_t kLargeSection = 4 << 20;
  const image::Section* section =
      form == CodeForm::kFatBinaries ? image::fatbin_section(elf) : nullptr;
  if (section != nullptr && section->content.size() > kLargeSection) return section->content.size();
  std::uint64_t size = 0;
  each_module_in(elf, form, [&](const image::Container& module, bool) {
    if (!image::has_no_code(module)) size += module.bytes.size();
    return true;
  });
  return size;
}

}  // namespace

std::uint64_t device_code_size(const std::string& path, CodeForm form) {
  auto& sizes = shared_state<CodeSizes>();
  {
    const std::lock_guard lock(sizes.mutex);
    if (const auto known = sizes.by_file.find({path, form}); known != sizes.by_file.end())
      return known->second;
  }
  std::uint64_t size = 0;
  with_elf(path, [&](const image::Elf& elf) { size = size_in(elf, form); });
  const std::lock_guard lock(sizes.mutex);
  return sizes.by_file[{path, form}] = size;
}

void add_device_code(const std::string& path, CodeForm form, plan::CapabilitySurvey& survey) {
  with_elf(path, [&](const image::Elf& elf) {
    each_module_in(elf, form, [&](const image::Container& module, bool relocatable) {
      return relocatable ? survey.add_substitute(module) : survey.add(module);
    });
  });
}

}  // namespace gpushim::capability
