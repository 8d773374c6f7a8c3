#include "pack/inventory.hpp"

#include <algorithm>
#include <tuple>

#include "image/cubin.hpp"
#include "pack/names.hpp"
#include "pack/symbols.hpp"
#include "plan/releases.hpp"
#include "ptx/parts.hpp"

namespace gpushim::pack {
namespace {

// The variable's key, or nothing if it holds no state.
std::string add_variable(Inventory& inventory, Inventory::Variable variable) {
  if (!ptx::has_single_instance({.name = variable.name, .space = "global"})) return {};
  if (variable.size == 1 && is_library_tag(variable.name)) {
    inventory.tags.push_back(std::move(variable.name));
    return {};
  }
  std::string key = variable_key(variable.name);
  inventory.variables.emplace(key, std::move(variable));
  return key;
}

void read_origin(const image::Elf& elf, Inventory& inventory) {
  struct Note {
    std::array<char, 26> before;
    std::uint16_t sm;
    std::uint16_t toolkit;  // 129 for CUDA 12.9
  };
  Note note{{},
            static_cast<std::uint8_t>(elf.header.e_flags >> 16),
            static_cast<std::uint16_t>(elf.header.e_version)};
  if (elf.header.e_ident[EI_ABIVERSION] >= 8) {
    const image::Section* section = elf.section(".note.nv.cuinfo");
    if (section == nullptr) section = elf.section(".note.nv.cuver");
    note = (section != nullptr ? section->content : Bytes()).read<Note>(0).value_or(Note{});
  }
  constexpr int kFirstToolkitKnown = 100;
  if (note.sm != 0) inventory.sm = note.sm;
  if (note.toolkit >= kFirstToolkitKnown)
    inventory.ptx_version = plan::max_ptx({note.toolkit / 10, note.toolkit % 10});
}

std::optional<Error> read_cubin(Bytes bytes, Inventory& inventory) {
  constexpr int kKernel = 0x10;  // in st_other
  constexpr int kManaged = 0x04;
  constexpr std::string_view kInfo = ".nv.info.";
  const auto elf = image::read_elf(bytes);
  if (!elf) return elf.error();
  read_origin(*elf, inventory);
  each_symbol(*elf, ".symtab", ".strtab",
              [&](std::string_view name, const Elf64_Sym& symbol, const image::Section& home) {
                const int type = ELF64_ST_TYPE(symbol.st_info);
                if (type == STT_FUNC && (symbol.st_other & kKernel) != 0) {
                  inventory.kernels[std::string(name)];
                } else if (type != STT_SECTION &&
                           (home.name == ".nv.constant3" || home.name.starts_with(".nv.global"))) {
                  add_variable(inventory, {std::string(name), symbol.st_size,
                                           (symbol.st_other & kManaged) != 0});
                }
              });
  for (const image::Section& section : elf->sections) {
    if (!section.name.starts_with(kInfo)) continue;
    const auto kernel = inventory.kernels.find(std::string(section.name.substr(kInfo.size())));
    if (kernel != inventory.kernels.end())
      kernel->second.signature = image::signature_in_info(section.content);
  }
  return std::nullopt;
}

std::optional<Error> read_ptx(std::string_view text, Inventory& inventory) {
  const auto module = ptx::read_module(text);
  if (!module) return module.error();
  inventory.uses_known = true;
  std::vector<std::string> keys(module->symbols.size());
  for (const ptx::SymbolId id : module->variables) {
    const ptx::Symbol& symbol = module->symbols[id];
    if (ptx::has_single_instance(symbol))
      keys[id] = add_variable(inventory, {std::string(symbol.name), symbol.size, symbol.managed});
  }
  for (const ptx::SymbolId id : module->kernels) {
    Inventory::Kernel& kernel = inventory.kernels[std::string(module->symbols[id].name)];
    for (const ptx::Parameter& parameter : module->symbols[id].parameters)
      kernel.signature.push_back({parameter.offset, parameter.size});
    for (const ptx::SymbolId used : ptx::slice(*module, {&id, 1})) {
      if (!keys[used].empty()) kernel.variables.push_back(keys[used]);
    }
  }
  return std::nullopt;
}

std::string layout_words(const image::Signature& signature) {
  std::vector<std::string> parts;
  for (const image::Parameter& one : signature) parts.push_back(cat(one.size, " at ", one.offset));
  return cat('(', join(parts, ", "), ')');
}

}  // namespace

std::vector<std::string> Inventory::may_use(const std::string& kernel) const {
  const auto found = kernels.find(kernel);
  if (found == kernels.end()) return {};
  if (uses_known) return found->second.variables;
  std::vector<std::string> keys;
  keys.reserve(variables.size());
  for (const auto& [key, variable] : variables) keys.push_back(key);
  return keys;
}

const std::string* Inventory::name_for(const std::string& kernel) const {
  if (const auto same = kernels.find(kernel); same != kernels.end()) return &same->first;
  const auto found = by_normalised_name.find(normalised(kernel));
  return found != by_normalised_name.end() ? &found->second : nullptr;
}

Result<Inventory> inventory_of(const image::Image& image) {
  const auto content = image::unpack(image);
  if (!content) return content.error();
  Inventory inventory{image.arch.sm, image.ptx_version};
  const auto error = image.kind == image::Kind::kPtx ? read_ptx(*content, inventory)
                                                     : read_cubin(Bytes(*content), inventory);
  if (error) return *error;
  for (const auto& [name, kernel] : inventory.kernels)
    inventory.by_normalised_name.emplace(normalised(name), name);
  return inventory;
}

const image::Image* lightest_image(const image::Container& container) {
  const auto weight = [](const image::Image& image) {
    return std::tuple(image.kind != image::Kind::kCubin, image.unpacked_size);
  };
  const image::Image* best = nullptr;
  for (const image::Image& image : container.images) {
    const bool readable = image.kind == image::Kind::kCubin || image.kind == image::Kind::kPtx;
    if (readable && (best == nullptr || weight(image) < weight(*best))) best = &image;
  }
  return best;
}

std::optional<std::string> layout_difference(const image::Signature& original,
                                             const image::Signature& replacement) {
  // Machine code pads the start to align an address, by an amount that depends on the GPU.
  const auto places_in = [](const image::Signature& signature) {
    return [&signature](const image::Parameter& one) {
      return std::pair(one.offset - signature.front().offset, one.size);
    };
  };
  if (std::ranges::equal(original, replacement, {}, places_in(original), places_in(replacement)))
    return std::nullopt;
  return cat("its parameters have another layout: in bytes they are ", layout_words(replacement),
             ", and the original's are ", layout_words(original));
}

}  // namespace gpushim::pack
