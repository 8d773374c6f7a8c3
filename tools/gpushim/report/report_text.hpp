#pragma once

#include "base/text.hpp"
#include "common/terminal.hpp"
#include "report/findings.hpp"

namespace gpushim::command {

struct Paragraph {
  std::string text;  // empty for a blank line
  std::size_t indent = 0;
  Colour colour = Colour::kPlain;
};

inline std::string listed(const std::set<std::string>& words) {
  return join({words.begin(), words.end()}, ", ");
}

// The root cause, then what else failed, was refused, repaired and provoked, and the counts.
std::vector<Paragraph> findings_in_words(const Findings& findings);

// "1 failed, 0 refused, 3 repaired".
std::string counts_in_words(const Findings& findings);

// The same for a public bug report, after the versions, and with no home folder or host name.
std::string findings_in_markdown(const Findings& findings);

}  // namespace gpushim::command
