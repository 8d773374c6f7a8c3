#pragma once

#include <functional>
#include <set>
#include <string>

#include "image/elf.hpp"
#include "image/image.hpp"

// What a host's program or library says of itself. The views point into the file.
namespace gpushim::image {

struct Dynamic {
  std::string_view soname;
  std::vector<std::string_view> needed;
  std::string_view run_path;
  bool is_rpath = false;  // and not a RUNPATH, which the loader prefers
};

// `elf` was read from `file`.
Result<Dynamic> read_dynamic(Bytes file, const Elf& elf);

// Where nvcc puts a host file's modules. Null if it has none.
const Section* fatbin_section(const Elf& elf);

// Visits each module and then, with `true`, each relocatable one. Stops a section early if `visit`
// returns false. Passes over a damaged module, and returns the first damage.
std::optional<Error> each_module(const Elf& elf,
                                 const std::function<bool(const Container&, bool)>& visit);

// The starts of the modules in .nv_fatbin that relocatable device code was linked into.
std::set<const char*> linked_modules(const Elf& elf);

// In hexadecimal, from a segment of notes with this alignment. Empty if it has none.
std::string build_id_in(Bytes notes, std::uint64_t alignment);

}  // namespace gpushim::image
