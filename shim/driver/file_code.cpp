#include "driver/file_code.hpp"

#include <functional>
#include <map>
#include <mutex>

#include "base/files.hpp"
#include "base/shared_state.hpp"
#include "image/elf.hpp"
#include "image/embedded.hpp"
#include "image/empty.hpp"
#include "image/fatbin.hpp"

namespace gpushim::driver {
namespace {

// The second argument says that the module is relocatable. Returns false to stop.
using VisitModule = std::function<bool(const image::Container&, bool)>;

struct CodeSizes {
  std::mutex mutex;
  std::map<std::pair<std::string, CodeForm>, std::uint64_t> by_file;
};

Bytes content_of(const image::Elf& elf, std::string_view name) {
  const image::Section* section = elf.section(name);
  return section != nullptr ? section->content : Bytes();
}

void with_elf(const std::string& path, const std::function<void(const image::Elf&)>& use) {
  const auto file = map_file(path);
  if (const auto elf = file ? image::read_elf(file->bytes) : file.error()) use(*elf);
}

void each_module(const image::Elf& elf, CodeForm form, const VisitModule& visit) {
  if (form == CodeForm::kPtxStrings) {
    for (const char* name : {".rodata", ".data"}) {
      for (const image::Container& module : image::embedded_ptx(content_of(elf, name)))
        visit(module, false);
    }
    return;
  }
  image::each_fatbin(content_of(elf, ".nv_fatbin"), [&](auto& one) { return visit(one, false); });
  image::each_fatbin(content_of(elf, "__nv_relfatbin"),
                     [&](auto& one) { return visit(one, true); });
}

std::uint64_t size_in(const image::Elf& elf, CodeForm form) {
  // Empty modules matter only in a small section, and a large one is slow to walk.
  constexpr std::uint64_t kLargeSection = 4 << 20;
  const std::uint64_t section = content_of(elf, ".nv_fatbin").size();
  if (form == CodeForm::kFatBinaries && section > kLargeSection) return section;
  std::uint64_t size = 0;
  each_module(elf, form, [&](const image::Container& module, bool) {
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
    each_module(elf, form, [&](const image::Container& module, bool relocatable) {
      return relocatable ? survey.add_substitute(module) : survey.add(module);
    });
  });
}

}  // namespace gpushim::driver
