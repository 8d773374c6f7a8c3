#include "plan/old_statuses.hpp"

#include <algorithm>
#include <array>

namespace gpushim::plan {
namespace {

struct Change {
  int before;
  int since;
};

// The errors to which cudaGetErrorName gives one name at two numbers, in CUDA 10.0 and 10.2.
constexpr auto kChanges = std::to_array<Change>({
    {1, 52},   {4, 719},  {5, 53},   {6, 702},  {7, 701},  {8, 98},   {10, 101}, {11, 1},
    {14, 205}, {15, 206}, {29, 4},   {30, 999}, {33, 400}, {34, 600}, {36, 708}, {38, 100},
    {39, 214}, {40, 302}, {41, 303}, {42, 215}, {47, 200}, {48, 209}, {50, 704}, {51, 705},
    {54, 216}, {55, 5},   {56, 6},   {57, 7},   {58, 8},   {59, 710}, {60, 711}, {61, 712},
    {62, 713}, {63, 304}, {64, 217}, {70, 800}, {71, 801}, {72, 714}, {73, 715}, {74, 716},
    {75, 717}, {76, 718}, {77, 700}, {78, 218}, {79, 219}, {80, 220}, {81, 221}, {82, 720},
    {83, 802}, {84, 401},
});

}  // namespace

int renumbered(int old_status) {
  const auto* change = std::ranges::find(kChanges, old_status, &Change::before);
  return change != kChanges.end() ? change->since : old_status;
}

int old_number_of(int status) {
  const auto* change = std::ranges::find(kChanges, status, &Change::since);
  return change != kChanges.end() ? change->before : status;
}

}  // namespace gpushim::plan
