#pragma once

#include "inspect/verdict.hpp"

// What would become of one file on one machine, by the plans that the shim follows.
namespace gpushim::command::inspection {

Judgement judge(const Subject& subject, NamedMachine machine, const Question& question);

std::string_view verdict_name(Verdict verdict);

}  // namespace gpushim::command::inspection
