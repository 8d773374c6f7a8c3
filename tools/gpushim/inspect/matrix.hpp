#pragma once

#include "inspect/survey.hpp"

namespace gpushim::command::inspection {

// Each file's name, with as many of its folders as tell it from the others.
std::vector<std::string> short_names(const std::vector<File>& files);

// Files by architecture, in bands that each fit the terminal.
void print_matrix(const std::vector<File>& files, const std::vector<std::string>& names);

}  // namespace gpushim::command::inspection
