#include "simgpu/loader/nvjitlink.hpp"

#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "simgpu/images/bytes.hpp"
#include "simgpu/images/cache.hpp"

namespace simgpu {
namespace {

// nvJitLinkInputType
constexpr int kCubinInput = 1;
constexpr int kPtxInput = 2;
constexpr int kLtoIrInput = 3;

struct Linker {
  link_map* library;
  int (*create)(void** link, unsigned count, const char** options);
  int (*add_data)(void* link, int type, const void* data, std::size_t size, const char* name);
  int (*add_file)(void* link, int type, const char* path);
  int (*complete)(void* link);
  int (*cubin_size)(void* link, std::size_t* size);
  int (*cubin)(void* link, char* bytes);
  int (*ptx_size)(void* link, std::size_t* size);
  int (*ptx)(void* link, char* text);
  int (*destroy)(void** link);
} linker;

struct Link {
  std::vector<std::string> options;
  std::vector<std::pair<int, std::string>> inputs;
};

std::mutex links_lock;
std::map<void*, Link> open_links;

void note_input(void* link, int type, std::string bytes) {
  const std::lock_guard guard(links_lock);
  open_links[link].inputs.emplace_back(type, std::move(bytes));
}

// Gives what was known of the link before.
Link replace_link(void* link, Link known) {
  const std::lock_guard guard(links_lock);
  return std::exchange(open_links[link], std::move(known));
}

std::string linked_output(void* link, decltype(Linker::ptx_size) get_size,
                          decltype(Linker::ptx) get) {
  std::size_t size = 0;
  if (get_size(link, &size) != 0) return "";
  std::string bytes(size, '\0');
  return get(link, bytes.data()) == 0 ? bytes : "";
}

// A link gives a cubin or PTX, so the LTO IR is linked a second time.
std::string ptx_of_lto_ir(const Link& recipe) {
  std::vector<const char*> options{"-ptx"};
  for (const std::string& option : recipe.options) options.push_back(option.c_str());
  void* link = nullptr;
  if (linker.create(&link, options.size(), options.data()) != 0) return "";
  for (const auto& [type, bytes] : recipe.inputs) {
    if (type == kLtoIrInput) linker.add_data(link, type, bytes.data(), bytes.size(), "input");
  }
  const std::string ptx =
      linker.complete(link) == 0 ? linked_output(link, linker.ptx_size, linker.ptx) : "";
  linker.destroy(&link);
  return ptx.substr(0, ptx.find('\0'));
}

// Nothing unless the PTX of every input is known.
std::vector<std::string> sources_of(const Link& recipe) {
  std::vector<std::string> sources;
  bool has_lto_ir = false;
  for (const auto& [type, bytes] : recipe.inputs) {
    if (type == kLtoIrInput) {
      has_lto_ir = true;
    } else if (type == kPtxInput) {
      sources.push_back(bytes.substr(0, bytes.find('\0')));
    } else if (const auto known = find_sources(bytes); type == kCubinInput && !known.empty()) {
      sources.insert(sources.end(), known.begin(), known.end());
    } else {
      return {};
    }
  }
  if (has_lto_ir && sources.emplace_back(ptx_of_lto_ir(recipe)).empty()) return {};
  return sources;
}

int create_link(void** link, unsigned count, const char** options) {
  const int status = linker.create(link, count, options);
  if (status == 0) replace_link(*link, {{options, options + count}});
  return status;
}

int add_link_data(void* link, int type, const void* data, std::size_t size, const char* name) {
  const int status = linker.add_data(link, type, data, size, name);
  if (status == 0) note_input(link, type, {static_cast<const char*>(data), size});
  return status;
}

int add_link_file(void* link, int type, const char* path) {
  const int status = linker.add_file(link, type, path);
  if (status == 0) note_input(link, type, read_file(path).value_or(""));
  return status;
}

int complete_link(void* link) {
  const int status = linker.complete(link);
  const Link recipe = replace_link(link, {});
  const std::string cubin = status == 0 ? linked_output(link, linker.cubin_size, linker.cubin) : "";
  if (!cubin.empty()) store_sources(cubin, sources_of(recipe));
  return status;
}

}  // namespace

void* watching_links(link_map* nvjitlink, std::string_view function, void* real) {
  // A second nvJitLink in the process is left alone, and its cubins do not run.
  if (linker.library == nullptr) linker.library = nvjitlink;
  if (linker.library != nvjitlink) return nullptr;
  // Each function is also exported once for each release, as in __nvJitLinkCreate_12_4.
  if (function.starts_with("__")) function = function.substr(2, function.find('_', 2) - 2);
  void* replacement = nullptr;
  const auto row = [&]<typename Function>(std::string_view name, Function*& kept,
                                          std::type_identity_t<Function*> watcher = nullptr) {
    if (function != name) return;
    kept = reinterpret_cast<Function*>(real);
    replacement = reinterpret_cast<void*>(watcher);
  };
  row("nvJitLinkCreate", linker.create, create_link);
  row("nvJitLinkAddData", linker.add_data, add_link_data);
  row("nvJitLinkAddFile", linker.add_file, add_link_file);
  row("nvJitLinkComplete", linker.complete, complete_link);
  row("nvJitLinkGetLinkedCubinSize", linker.cubin_size);
  row("nvJitLinkGetLinkedCubin", linker.cubin);
  row("nvJitLinkGetLinkedPtxSize", linker.ptx_size);
  row("nvJitLinkGetLinkedPtx", linker.ptx);
  row("nvJitLinkDestroy", linker.destroy);
  return replacement;
}

}  // namespace simgpu
