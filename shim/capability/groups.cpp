#include "capability/groups.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <set>
#include <span>

#include "base/text.hpp"
#include "plan/origin.hpp"
#include "real/loader.hpp"
#include "real/objects.hpp"

namespace gpushim::capability {
namespace {

using LoadedObjects = std::span<const real::Object>;

constinit std::atomic<bool> any_deep_binding{false};

// A file that may belong to a group.
struct GroupNode {
  const real::Object* object = nullptr;
  std::string path;
  bool has_fat_binaries = false;
  std::set<std::size_t> neighbours;
};

bool joins_others(const real::Object& object, bool has_fat_binaries) {
  const std::string path = object.path();
  if (object.is_shim() || plan::is_nvidia_library(path)) return false;
  if (has_fat_binaries) return true;
  // A program that embeds Python exports it to every extension.
  if (plan::is_common_infrastructure(path) || object.symbols().find("Py_Initialize") != nullptr)
    return false;
  // A distribution keeps its own build of PyTorch among the system's libraries.
  return !plan::is_in_system_folder(path) ||
         std::ranges::any_of(object.symbols().needed(), plan::is_nvidia_library);
}

const void* target_of(const real::Symbols::Import& import) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(import.slot) % sizeof(void*) == 0;
  return aligned ? __atomic_load_n(import.slot, __ATOMIC_RELAXED) : nullptr;
}

// The object that defines what the loader has bound this import to. Null until it has.
const real::Object* provider_of(const real::Symbols::Import& import, LoadedObjects objects) {
  const void* target = target_of(import);
  const auto holder =
      std::ranges::find_if(objects, [&](const real::Object& one) { return one.contains(target); });
  const bool defines = holder != objects.end() &&
                       (holder->is_shim() || holder->symbols().find(import.name) != nullptr);
  return defines ? &*holder : nullptr;
}

void join_nodes(std::vector<GroupNode>& nodes, LoadedObjects objects) {
  std::map<std::string_view, std::size_t> by_name;
  std::map<const real::Object*, std::size_t> by_object;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    by_name.emplace(nodes[i].object->symbols().soname(), i);
    by_name.emplace(file_name(nodes[i].path), i);
    by_object.emplace(nodes[i].object, i);
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const auto join = [&](const auto& places, const auto& key) {
      const auto other = places.find(key);
      if (other == places.end()) return;
      nodes[i].neighbours.insert(other->second);
      nodes[other->second].neighbours.insert(i);
    };
    const real::Symbols symbols = nodes[i].object->symbols();
    for (const std::string_view needed : symbols.needed()) join(by_name, file_name(needed));
    if (!nodes[i].has_fat_binaries) continue;
    // A plug-in calls back into its program, or into a library that was opened with RTLD_GLOBAL.
    symbols.each_import([&](const real::Symbols::Import& import) {
      if (!import.is_own && !import.is_variable) join(by_object, provider_of(import, objects));
    });
  }
}

bool shim_came_late() {
  return real::precedes_shim(reinterpret_cast<const void*>(real::glibc_loader().dlsym));
}

// The loader's search passes the shim by under RTLD_DEEPBIND. A shim that comes before this one may
// hand the calls on.
bool bypasses_shim(const real::Object& object, LoadedObjects objects) {
  const real::Object* shim = &*std::ranges::find_if(objects, &real::Object::is_shim);
  bool passed_by = false;
  bool reached = false;
  bool unbound = false;
  object.symbols().each_import([&](const real::Symbols::Import& import) {
    if (import.is_own) return;
    const std::string_view name = import.name;
    // Every dlsym reaches a shim that was attached, so that tells nothing of the other imports.
    const bool leads_to_answer = tells_capability(name) || name.starts_with("cuGetProcAddress") ||
                                 (name == "dlsym" && !shim_came_late());
    if (!leads_to_answer && name != "__cudaRegisterFatBinary") return;
    const real::Object* provider = provider_of(import, objects);
    (provider == nullptr ? unbound : provider > shim ? passed_by : reached) = true;
  });
  return passed_by || (unbound && !reached && any_deep_binding);
}

// Opened by the program, as with ctypes.CDLL, the shim sees no dlsym until it is attached.
bool shim_misses_look_ups() {
  const auto* glibcs = reinterpret_cast<const void*>(real::glibc_loader().dlsym);
  const auto glibc = real::object_at(glibcs);
  return shim_came_late() && glibc && glibc->symbols().find("dlsym") == glibcs;
}

std::set<std::string> files_with_fat_binaries() {
  std::set<std::string> paths;
  real::each_object([&](const real::Object& object) {
    if (!plan::is_nvidia_library(object.loader_name)) paths.insert(object.path());
  });
  std::erase_if(paths,
                [](auto& path) { return device_code_size(path, CodeForm::kFatBinaries) == 0; });
  return paths;
}

}  // namespace

bool Group::has(const std::string& path) const {
  return std::ranges::count(members, path, &GroupMember::path) > 0;
}

std::optional<DeviceCodeFile> Group::largest_body() const {
  for (const CodeForm form : {CodeForm::kFatBinaries, CodeForm::kPtxStrings}) {
    const auto size_of = [&](const GroupMember& member) -> std::uint64_t {
      const bool foreign =
          plan::is_nvidia_library(member.path) ||
          (form == CodeForm::kPtxStrings && plan::is_common_infrastructure(member.path));
      return foreign ? 0 : device_code_size(member.path, form);
    };
    const auto largest = std::ranges::max_element(members, {}, size_of);
    if (size_of(*largest) > 0) return DeviceCodeFile{largest->path, form};
  }
  return std::nullopt;
}

Group group_of(const std::string& path) {
  const std::set<std::string> with_code = files_with_fat_binaries();
  const bool late = shim_misses_look_ups();
  Group group{.process_has_fat_binaries = !with_code.empty()};
  real::with_objects([&](LoadedObjects objects) {
    std::vector<GroupNode> nodes;
    for (const real::Object& object : objects) {
      const bool has_code = with_code.contains(object.path());
      if (joins_others(object, has_code)) nodes.push_back({&object, object.path(), has_code});
    }
    const auto start = std::ranges::find(nodes, path, &GroupNode::path);
    if (start == nodes.end()) return group.members.push_back({path, late});
    join_nodes(nodes, objects);
    std::vector<std::size_t> reached = {static_cast<std::size_t>(start - nodes.begin())};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const GroupNode& node = nodes[reached[next]];
      group.members.push_back({node.path, late || bypasses_shim(*node.object, objects)});
      std::ranges::copy_if(node.neighbours, std::back_inserter(reached),
                           [&](std::size_t one) { return std::ranges::count(reached, one) == 0; });
    }
  });
  return group;
}

bool tells_capability(std::string_view function) {
  constexpr auto kQueries = std::to_array<std::string_view>(
      {"cuDeviceGetAttribute", "cuDeviceComputeCapability", "cudaDeviceGetAttribute",
       "cudaGetDeviceProperties", "cudaGetDeviceProperties_v2", "nvmlDeviceGetArchitecture",
       "nvmlDeviceGetCudaComputeCapability"});
  return std::ranges::count(kQueries, function) > 0;
}

void note_deep_binding() { any_deep_binding = true; }

}  // namespace gpushim::capability
