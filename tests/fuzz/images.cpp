#include "image/choice.hpp"
#include "image/container.hpp"
#include "image/cubin.hpp"
#include "image/elf.hpp"
#include "image/embedded.hpp"
#include "image/fatbin.hpp"
#include "image/host_file.hpp"
#include "image/relabel.hpp"
#include "image/signature.hpp"
#include "image/symbols.hpp"
#include "plan/methods/table.hpp"
#include "targets.hpp"

namespace gpushim::fuzz {
namespace {

using namespace gpushim::image;

// Images may be far larger, but then the fuzzer would spend its time and memory on zeros.
constexpr std::uint64_t kLargestUnpacked = 1 << 20;

void require_within(Bytes part, Bytes whole) {
  require(part.size() == 0 || (part.text().begin() >= whole.text().begin() &&
                               part.text().end() <= whole.text().end()),
          "a view points outside the input");
}

void write_and_read_back(const Image& image, const std::string& content) {
  const Entry entry{image, image.kind, image.arch, image.ptx_version, content};
  const std::string written = write_fatbin({&entry, 1});
  const auto container = read_fatbin(Bytes(written));
  require(container && container->images.size() == 1, "a written fat binary is not read back");
  const Image& copy = container->images[0];
  require(copy.kind == image.kind && copy.arch == image.arch && unpack(copy)->starts_with(content),
          "an image changes when it is written");
}

void read_symbols_within(Bytes input, const Elf& file, SymbolTable table) {
  const auto symbols = read_symbols(input, file, table);
  if (!symbols) return;
  for (const Symbol& symbol : *symbols) {
    require_within(Bytes(symbol.name), input);
    if (symbol.section != nullptr) require_within(symbol.section->content, input);
  }
}

void read_and_relabel(const std::string& content) {
  const auto code = read_cubin_code(Bytes(content));
  if (!code) return;
  for (const CubinFunction& function : code->functions) {
    require_within(Bytes(function.name), Bytes(content));
  }
  const auto file = read_elf(Bytes(content));
  read_symbols_within(Bytes(content), *file, SymbolTable::kAll);
  for (const Section& section : file->sections) {
    if (section.name.starts_with(".nv.info.")) signature_in_info(section.content);
  }
  require(relabel(content, 60)->size() == content.size(), "relabelling changes the size");
}

void use(const Container& container, Bytes input) {
  require_within(container.bytes, input);
  require(claimed_size(container.bytes) == container.bytes.size(), "the claimed size is another");
  for (const int gpu : {60, 90, 110}) choose(container, gpu);
  for (const Image& image : container.images) {
    require_within(image.payload, container.bytes);
    require_within(Bytes(ptxas_options(image)), image.entry_header);
    if (image.unpacked_size > kLargestUnpacked && image.unpacked_size <= kLargestImage) continue;
    const auto content = unpack(image);
    if (!content) continue;
    signature_in(image, "scale");
    write_and_read_back(image, *content);
    if (image.kind == Kind::kCubin) read_and_relabel(*content);
  }
  for (const Image& kept : plan::kRecoverPtxRow.find_code(container, {}).images) {
    require_within(kept.payload, container.bytes);
    signature_in(kept, "scale");
  }
}

}  // namespace

void fatbin(Bytes input) {
  claimed_size(input);
  if (const auto container = read_fatbin(input); container && is_fatbin(input)) {
    use(*container, input);
  }
}

void cubin(Bytes input) {
  claimed_size(input);
  if (!is_elf(input)) return;
  if (const auto container = read_container(input)) use(*container, input);
}

// A host's library, as `gpushim inspect` reads it.
void elf(Bytes input) {
  const auto file = read_elf(input);
  if (!file) return;
  for (const Section& section : file->sections) {
    require_within(Bytes(section.name), input);
    require_within(section.content, input);
    if (section.name.starts_with(".note")) build_id_in(section.content, 4);
  }
  read_symbols_within(input, *file, SymbolTable::kDynamic);
  if (const auto dynamic = read_dynamic(input, *file)) {
    for (const std::string_view name : dynamic->needed) require_within(Bytes(name), input);
    require_within(Bytes(dynamic->soname), input);
    require_within(Bytes(dynamic->run_path), input);
  }
  linked_modules(*file);
  const Section* device_code = file->section(".nv_fatbin");
  if (device_code == nullptr) return;
  each_fatbin(device_code->content, [&](const Container& container) {
    require_within(container.bytes, device_code->content);
    return true;
  });
}

void embedded(Bytes input) {
  const char* last_end = input.text().data();
  for (const Container& container : embedded_code(input)) {
    require_within(container.bytes, input);
    require(container.bytes.text().data() >= last_end, "two modules overlap");
    last_end = container.bytes.text().end();
    const auto again = read_container(container.bytes);
    require(again && again->images.size() == container.images.size(), "a module is not one alone");
  }
}

}  // namespace gpushim::fuzz
