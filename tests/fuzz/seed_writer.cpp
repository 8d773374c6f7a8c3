// seed_writer FOLDER writes a small module for many forms of each lowered instruction.
#include <fstream>

#include "base/text.hpp"
#include "cases/matrix_cases.hpp"
#include "ptx/support.hpp"

int main(int argc, char** argv) {
  using namespace gpushim;
  if (argc != 2) return 2;
  int count = 0;
  const auto write = [&](std::string_view text) {
    std::ofstream(fmt::format("{}/form-{}", argv[1], count++)) << text;
  };
  for (const ptx::Form& form : ptx::read_forms()) {
    write(fmt::format("{}{}", ptx::kFormsPreamble, ptx::kernel("k", form.text)));
  }
  for (const matrix_cases::Case& one : matrix_cases::all_cases()) write(one.ptx);
}
