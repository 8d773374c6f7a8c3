#include "common/terminal.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/variable.hpp"

namespace gpushim::command {
namespace {

bool takes_colour(std::FILE* to) {
  return isatty(fileno(to)) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

// Whether a shell that has read `command` is between quotes.
bool ends_in_quotes(std::string_view command) {
  char quote = 0;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const char letter = command[i];
    if (letter == '\\' && quote != '\'') ++i;
    if (letter == quote) {
      quote = 0;
    } else if (quote == 0 && (letter == '\'' || letter == '"')) {
      quote = letter;
    }
  }
  return quote != 0;
}

std::string filled(std::string_view text, std::size_t indent, std::string_view continuation) {
  std::string lines;
  std::string line;
  for (const std::string_view word : split(text, ' ')) {
    const bool may_break = !line.empty() && (continuation.empty() || !ends_in_quotes(line));
    if (may_break && line.size() + 1 + word.size() + continuation.size() > kColumns) {
      lines += fmt::format("{}{}\n", line, continuation);
      line.clear();
    }
    line += fmt::format("{}{}", std::string(line.empty() ? indent : 1, ' '), word);
  }
  return line.empty() ? lines : fmt::format("{}{}\n", lines, line);
}

}  // namespace

std::string painted(std::string_view text, Colour colour, std::FILE* to) {
  if (colour == Colour::kPlain || !takes_colour(to)) return printable(text);
  return fmt::format("\033[{}m{}\033[0m", static_cast<int>(colour), printable(text));
}

std::string wrapped(std::string_view text, std::size_t indent) {
  const std::string safe = printable(text);
  std::string lines;
  std::string_view rest = safe;
  for (;;) {
    const std::size_t colon = rest.find(": `");
    const std::size_t close = colon == std::string_view::npos ? colon : rest.find('`', colon + 3);
    if (close == std::string_view::npos) return lines + filled(rest, indent, "");
    lines += filled(rest.substr(0, colon + 1), indent, "");
    lines += filled(rest.substr(colon + 3, close - colon - 3), indent + 2, " \\");
    rest.remove_prefix(close + 1);
    if (rest.starts_with('.') || rest.starts_with(',')) rest.remove_prefix(1);
  }
}

std::string wrapped_plainly(std::string_view text, std::size_t indent) {
  return filled(printable(text), indent, "");
}

void print_wrapped(std::string_view text, std::size_t indent, std::FILE* to) {
  std::fputs(wrapped(text, indent).c_str(), to);
}

void print_labelled(std::string_view label, Colour colour, std::string_view text,
                    std::size_t indent, std::FILE* to) {
  std::string lines = wrapped(text, indent);
  if (lines.empty() || label.size() >= indent) {
    lines.insert(0, "\n");
  } else {
    lines.erase(0, label.size());
  }
  std::fputs((painted(label, colour, to) + lines).c_str(), to);
}

}  // namespace gpushim::command
