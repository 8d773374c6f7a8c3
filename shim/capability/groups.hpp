#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capability/file_code.hpp"

// The loaded files that can pass the GPU's compute capability to each other.
namespace gpushim::capability {

struct GroupMember {
  std::string path;
  bool bypasses_shim = false;  // it asks about the GPU by a route that the shim does not see
};

struct DeviceCodeFile {
  std::string path;
  CodeForm form;
};

struct Group {
  std::vector<GroupMember> members;  // the first is the one that was asked about
  bool process_has_fat_binaries = false;

  bool has(const std::string& path) const;
  // Unset if no member has device code.
  std::optional<DeviceCodeFile> largest_body() const;
};

// The files that are joined to this one, in either direction, by DT_NEEDED or by a function that a
// file with device code has bound. NVIDIA's libraries, the system's and interpreters stand alone.
Group group_of(const std::string& path);

bool tells_capability(std::string_view function);

// The program has opened a library with RTLD_DEEPBIND. Calls nothing outside this library.
void note_deep_binding();

}  // namespace gpushim::capability
