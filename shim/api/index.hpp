#pragma once

#include <cstdint>

#include "api/library.hpp"

// What tools/wrapgen/generate.py makes of the table. Rows are sorted by name.
namespace gpushim::api::index {

struct Row {
  std::uint32_t name;        // offset in kNames
  std::uint32_t signatures;  // offset in kSignatures of "SINCE name:type:slot ...|SINCE ..."
  std::uint8_t stack_words;
  Library library;
  bool returns_status;
  bool takes_floats;
};

#pragma GCC visibility push(hidden)
extern const int kCount;
extern const Row kRows[];
extern const char kNames[];
extern const char kSignatures[];
extern const char kEnums[];  // lines of "TYPE value=NAME ..."
#pragma GCC visibility pop

}  // namespace gpushim::api::index
