#include "ptx/lower/matrix/uniform_branches.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "ptx/flow.hpp"

namespace gpushim::ptx::matrix {
namespace {

// Each costs two walks through the kernel.
constexpr std::size_t kMostWitnesses = 64;

using Predecessors = std::vector<std::vector<std::size_t>>;

// The steps from which a path leads to `goal` without passing `avoided`.
std::vector<bool> leading_to_step(const Predecessors& before, std::size_t goal,
                                  std::size_t avoided) {
  std::vector<bool> leads(before.size());
  for (std::vector<std::size_t> open = {goal}; !open.empty();) {
    const std::size_t step = open.back();
    open.pop_back();
    if (step == avoided || leads[step]) continue;
    leads[step] = true;
    open.insert(open.end(), before[step].begin(), before[step].end());
  }
  return leads;
}

}  // namespace

std::string with_uniform_branches(std::string_view body) {
  const std::vector<Step> steps = control_flow(body);
  const std::size_t end = steps.size();
  Predecessors before(end + 1);
  for (std::size_t at = 0; at < end; ++at) {
    for (const std::size_t next : steps[at].next()) before[std::min(next, end)].push_back(at);
  }
  std::vector<std::size_t> branches, witnesses;
  bool has_witness = false;  // since paths last parted or met
  for (std::size_t at = 0; at < end; ++at) {
    const Statement statement = steps[at].statement();
    if (statement.is("bra") || before[at].size() > 1) has_witness = false;
    if (statement.opcode == "bra" && steps[at].count == 2) branches.push_back(at);
    if (statement.is("mma") && statement.guard.empty() && witnesses.size() < kMostWitnesses &&
        !std::exchange(has_witness, true)) {
      witnesses.push_back(at);
    }
  }

  std::vector<bool> is_uniform(end);
  for (const std::size_t witness : witnesses) {
    const std::vector<bool> can_come = leading_to_step(before, witness, before.size());
    const std::vector<bool> can_miss = leading_to_step(before, end, witness);
    const auto must_come = [&](std::size_t step) { return can_come[step] && !can_miss[step]; };
    for (const std::size_t branch : branches) {
      const std::size_t one = std::min<std::size_t>(steps[branch].successors[0], end);
      const std::size_t other = std::min<std::size_t>(steps[branch].successors[1], end);
      if ((must_come(one) && !can_come[other]) || (must_come(other) && !can_come[one]))
        is_uniform[branch] = true;
    }
  }

  std::string marked;
  const char* copied = body.data();
  for (const std::size_t branch : branches) {
    if (!is_uniform[branch]) continue;
    const char* after_opcode = steps[branch].statement().opcode.end();
    marked.append(std::exchange(copied, after_opcode), after_opcode) += ".uni";
  }
  return marked.append(copied, body.end());
}

}  // namespace gpushim::ptx::matrix
