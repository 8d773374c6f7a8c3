#pragma once

#include <map>
#include <string>
#include <vector>

#include "image/signature.hpp"

namespace gpushim::pack {

// What one image defines.
struct Inventory {
  struct Kernel {
    image::Signature signature;
    std::vector<std::string> variables;  // the keys of those that it uses, if `uses_known`
    std::uint64_t code = 0;              // a digest of its instructions
  };
  // One that must have a single instance.
  struct Variable {
    std::string name;
    std::uint64_t size = 0;
    bool managed = false;
    bool has_duplicate = false;  // another variable has the same key
  };

  int sm = 0;               // its PTX target, which a cubin too remembers
  Version ptx_version;      // the newest that its toolkit wrote; 0.0 if it does not tell
  bool uses_known = false;  // a cubin does not tell which kernel uses which variable
  std::map<std::string, Kernel> kernels;
  std::map<std::string, Variable> variables;  // by variable_key()
  std::vector<std::string> tags;              // see is_library_tag()

  // The keys of the variables that the kernel uses, or may use.
  std::vector<std::string> may_use(const std::string& kernel) const;
  // What this build calls another build's kernel. Null if it has none.
  const std::string* name_for(const std::string& kernel) const;

  std::map<std::string, std::string> by_normalised_name;
};

// Unpacks the image.
Result<Inventory> inventory_of(const image::Image& image);

// The image that is quickest to take an inventory of, as a rule: the oldest GPU's machine code.
// Null if there is neither a cubin nor PTX.
const image::Image* lightest_image(const image::Container& container);

// Unset if the two are laid out alike.
std::optional<std::string> layout_difference(const image::Signature& original,
                                             const image::Signature& replacement);

}  // namespace gpushim::pack
