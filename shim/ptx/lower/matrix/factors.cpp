#include "ptx/lower/matrix/factors.hpp"

namespace gpushim::ptx::matrix {

std::string Factor::word(int index, Emitter& out) const {
  if (!rows) return registers[index];
  std::string loaded = out.fresh('r');
  load_word(loaded, *rows, matrices[index], out);
  return loaded;
}

}  // namespace gpushim::ptx::matrix
