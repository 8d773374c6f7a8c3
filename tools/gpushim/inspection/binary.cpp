#include "inspection/binary.hpp"

#include <array>
#include <cstddef>
#include <cstring>

#include "image/elf.hpp"
#include "image/fatbin.hpp"
#include "plan/capability.hpp"
#include "ptx/header.hpp"
#include "ptx/module.hpp"

namespace gpushim::command::inspection {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kNowhere = std::string_view::npos;

// glibc's search is several times faster than string_view's on tables of zeros and names.
std::size_t find(std::string_view text, std::string_view wanted, std::size_t from = 0) {
  if (from >= text.size()) return kNowhere;
  const void* found = memmem(&text[from], text.size() - from, wanted.data(), wanted.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : kNowhere;
}

std::size_t next_ptx(std::string_view text, std::size_t from) {
  constexpr std::size_t kLongestHeader = 512;
  for (;; ++from) {
    from = find(text, ".version", from);
    if (from == kNowhere || ptx::read_header(text.substr(from, kLongestHeader))) return from;
  }
}

// Rust's and Go's strings have no NUL, so a module ends with the last function before other text.
void add_ptx_strings(std::string_view data, std::vector<image::Container>& found) {
  for (std::size_t start = next_ptx(data, 0); start != kNowhere;) {
    const std::size_t next = next_ptx(data, start + 1);
    std::string_view text = Bytes(data.substr(start, next - start)).string_at(0);
    constexpr std::string_view kFunctionEnd = "\n}";
    if (const std::size_t end = text.rfind(kFunctionEnd); end != kNowhere)
      text = text.substr(0, end + kFunctionEnd.size());
    // Without a kernel, it is a preamble that a compiler puts before the code that it makes.
    const auto container = image::read_container(Bytes(text));
    if (container && find(text, ".entry") != kNowhere) found.push_back(*container);
    start = next;
  }
}

void add_embedded(std::string_view data, std::vector<image::Container>& found) {
  constexpr std::string_view kFatbinStart = "\x50\xed\x55\xba\x01\x00\x10\x00"sv;
  for (;;) {
    const std::size_t start = find(data, kFatbinStart);
    add_ptx_strings(data.substr(0, start), found);
    if (start == kNowhere) return;
    const auto container = image::read_fatbin(Bytes(data.substr(start)));
    if (container && !container->images.empty()) found.push_back(*container);
    data.remove_prefix(start + (container ? container->bytes.size() : kFatbinStart.size()));
  }
}

// A runtime does not spell out its version, but has the names of the driver functions that it uses.
int runtime_in(std::string_view data) {
  struct Mark {
    int major;
    std::string_view first_used;
  };
  constexpr auto kMarks = std::to_array<Mark>({{13, "cuMemDiscardBatchAsync\0"sv},
                                               {12, "cuLibraryLoadData\0"sv},
                                               {11, "cuCtxResetPersistingL2Cache\0"sv},
                                               {10, "cuGraphLaunch\0"sv}});
  // In two parts, or this program would seem to hold a runtime.
  constexpr std::string_view kMessageStart = "CUDA driver version is insufficient";
  const std::size_t message = find(data, cat(kMessageStart, " for CUDA runtime version"));
  if (message == kNowhere) return 0;
  const auto* mark = std::ranges::find_if(
      kMarks, [&](const Mark& one) { return find(data, one.first_used) != kNowhere; });
  return mark != kMarks.end() ? mark->major : 0;
}

std::vector<std::string> needed_by(const image::Elf& elf) {
  const image::Section* dynamic = elf.section(".dynamic");
  const image::Section* names = elf.section(".dynstr");
  std::vector<std::string> needed;
  if (dynamic == nullptr || names == nullptr) return needed;
  for (std::size_t at = 0; const auto entry = dynamic->content.read<Elf64_Dyn>(at);
       at += sizeof(Elf64_Dyn)) {
    if (entry->d_tag == DT_NEEDED) needed.emplace_back(names->content.string_at(entry->d_un.d_val));
  }
  return needed;
}

// auditwheel renames a library that it bundles: libcudart-09529672.so.12.6.77.
int shared_runtime_among(const std::vector<std::string>& needed) {
  for (const std::string& name : needed) {
    const auto parts = split(name, '.');
    if (name.starts_with("libcudart") && parts.size() > 2)
      return parse_number<int>(parts[2]).value_or(0);
  }
  return 0;
}

// A library's pointers stand in its relocations, and some linkers leave them out of the data.
std::uint64_t pointer_at(const image::Elf& elf, std::uint64_t address, std::uint64_t in_data) {
  const image::Section* table = in_data == 0 ? elf.section(".rela.dyn") : nullptr;
  const Bytes relocations = table != nullptr ? table->content : Bytes();
  for (std::size_t at = 0; const auto one = relocations.read<Elf64_Rela>(at); at += sizeof *one) {
    if (one->r_offset == address) return one->r_addend;
  }
  return in_data;
}

std::set<const char*> linked_modules(const image::Elf& elf) {
  const image::Section* wrappers = elf.section(".nvFatBinSegment");
  const image::Section* modules = elf.section(".nv_fatbin");
  std::set<const char*> linked;
  if (wrappers == nullptr || modules == nullptr) return linked;
  for (std::size_t at = 0; const auto one = wrappers->content.read<image::Wrapper>(at);
       at += sizeof *one) {
    if (one->version != image::Wrapper::kLinkedVersion) continue;
    // An object file has no addresses yet, and the one module of its device link.
    const std::uint64_t address =
        pointer_at(elf, wrappers->address + at + offsetof(image::Wrapper, fatbin),
                   reinterpret_cast<std::uintptr_t>(one->fatbin));
    linked.insert(modules->content.from(address - modules->address).text().data());
  }
  return linked;
}

bool holds_data(const image::Section& section) {
  constexpr std::array kNames = {".rodata"sv, ".data"sv, ".lrodata"sv, ".ldata"sv};
  return std::ranges::any_of(kNames, [&](auto name) { return section.name.starts_with(name); });
}

Binary read_host_file(const image::Elf& elf, DeviceCode code, std::string_view name) {
  Binary binary{{code.file}, std::move(code.modules), std::move(code.objects)};
  binary.is_host_file = true;
  binary.keeps_objects = !binary.modules.empty();
  binary.linked = linked_modules(elf);
  binary.needed = needed_by(elf);
  binary.runtime.major = shared_runtime_among(binary.needed);
  // NVIDIA's compilers hold pieces of PTX that no GPU is ever given.
  const bool closed = plan::is_nvidia_library(name);
  const auto search = [&](Bytes data, bool for_runtime) {
    if (!closed) add_embedded(data.text(), binary.loose);
    if (const int major = for_runtime ? runtime_in(data.text()) : 0; major > binary.runtime.major)
      binary.runtime = {major, !file_name(name).starts_with("libcudart")};
    release_pages(data);
  };
  if (elf.sections.empty()) search(code.file.bytes, true);
  for (const image::Section& section : elf.sections) {
    if (holds_data(section)) search(section.content, section.name == ".rodata");
  }
  return binary;
}

Result<Binary> read_foreign_file(const MappedFile& file) {
  const std::string_view text = file.bytes.text();
  if (text.empty()) return Error{"the file is empty"};
  if (text.starts_with("MZ")) return Error{"it is a Windows file, and gpushim reads Linux ones"};
  if (text.starts_with("version https://git-lfs"))
    return Error{"it is a Git LFS pointer. Run git lfs pull to get the file itself"};
  constexpr std::size_t kLargestSearched = 256 << 20;
  Binary binary{{file}};
  if (text.size() <= kLargestSearched) add_ptx_strings(text, binary.loose);
  if (!binary.loose.empty()) return binary;
  return Error{"it is not a program, a library, an archive, a wheel, a fat binary, a cubin or PTX"};
}

template <typename T>
void append_all(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

void Binary::add(const Binary& member) {
  if (member.runtime.major > runtime.major) runtime = member.runtime;
  if (member.modules.empty() && member.objects.empty() && member.loose.empty()) return;
  is_host_file = true;
  append_all(files, member.files);
  append_all(modules, member.modules);
  append_all(objects, member.objects);
  linked.insert(member.linked.begin(), member.linked.end());
  append_all(loose, member.loose);
}

Result<Binary> read_binary(const MappedFile& file, std::string_view name) {
  auto code = device_code_in(file);
  const bool is_elf = image::is_elf(file.bytes);
  const bool is_text = !is_elf && !image::is_fatbin(file.bytes);
  if (!code && is_text && !name.ends_with(".ptx")) return read_foreign_file(file);
  if (!code) return code.error();
  if (is_elf) {
    const auto elf = image::read_elf(file.bytes);
    if (elf->header.e_machine != image::kCudaMachine)
      return read_host_file(*elf, *std::move(code), name);
  } else if (is_text) {
    // Text does not say how long it should be.
    if (const auto module = ptx::read_module(code->modules.front().bytes.text()); !module)
      return Error{"the PTX is cut short or damaged: " + module.error().message};
  }
  return Binary{.files = {file}, .loose = code->modules};
}

}  // namespace gpushim::command::inspection
