#pragma once

#include "pack/donor.hpp"
#include "pack/manifest.hpp"
#include "plan/module_plan.hpp"

namespace gpushim::pack {

// The GPU that a replacement is for.
struct Situation {
  plan::Machine machine;
  plan::Policy policy;
  int heard = 0;  // the capability that the program has heard, or would if it asked now
};

// Device code from a pack, to be loaded as one module, and its way down the ladder.
struct Piece {
  Module module;
  plan::Plan plan;
  Inventory inventory;
  bool from_source = false;  // it was compiled for the capability that the program hears
};

// The error names the file, and says why the GPU cannot run its code. With `sm`, only images of
// that architecture are considered, if there are any.
Result<std::shared_ptr<const Piece>> make_piece(Module module, const Situation& situation,
                                                std::optional<int> sm, bool from_source);

// What takes a kernel's or a variable's place.
struct Replacement {
  const Entry* entry = nullptr;
  std::shared_ptr<const Piece> piece;  // null for a host fallback
  std::string name;                    // in the piece
  int sm = 0;                          // the PTX target that a kernel is to report
  std::uint32_t host_flags = 0;

  const std::string& file() const { return piece ? piece->module.file : entry->path; }
};

}  // namespace gpushim::pack
