#pragma once

#include "inspect/survey.hpp"

namespace gpushim::command::inspection {

// docs/internals/inspect.md describes both.
void print_as_words(const Survey& survey, const Question& question);
void print_as_json(const Survey& survey, const Question& question);

}  // namespace gpushim::command::inspection
