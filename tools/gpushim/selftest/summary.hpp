#pragma once

#include <set>

#include "checks/check.hpp"

// What a selftest has found, in each of the forms that it is printed in.
namespace gpushim::command {

struct SelftestSummary {
  checks::Machine machine;
  std::string driver_build;  // "550.54.14", or empty
  std::vector<checks::Finding> findings;
  std::set<std::string> refused;    // the families that the shim refuses from now on
  std::set<std::string> forgotten;  // those that it refused until now
  std::string record;               // the file that says so
  std::string stopped;              // why not all checks were run
  int seconds = 0;

  bool has_passed() const;
};

// "GeForce GTX 1080 (sm_61), driver 580 (CUDA 13.0)".
std::string machine_in_words(const SelftestSummary& summary);

void print_selftest_table(const SelftestSummary& summary);
void print_selftest_markdown(const SelftestSummary& summary);
void print_selftest_json(const SelftestSummary& summary);

}  // namespace gpushim::command
