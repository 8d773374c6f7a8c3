#include <algorithm>
#include <cctype>

#include "common/environment.hpp"
#include "libraries/packages.hpp"
#include "report/report_text.hpp"

namespace gpushim::command {
namespace {

bool is_in_name(std::string_view text, std::size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

// Replaces `name` where it is not part of a longer one.
void replace_name(std::string& text, const std::string& name, std::string_view with) {
  for (std::size_t at = 0; !name.empty() && (at = text.find(name, at)) != std::string::npos;) {
    const bool whole = !is_in_name(text, at - 1) && !is_in_name(text, at + name.size());
    if (whole) text.replace(at, name.size(), with);
    at += whole ? with.size() : 1;
  }
}

// Host names are looked for in paths alone, as "node" and "gpu" are also words.
std::string without_hosts(std::string_view text, const std::set<std::string>& hosts) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    std::string& kept = words.emplace_back(word);
    if (word.find('/') == std::string_view::npos) continue;
    for (const std::string& host : hosts) {
      replace_name(kept, host, "HOST");
      replace_name(kept, host.substr(0, host.find('.')), "HOST");
    }
  }
  return join(words, " ");
}

std::string made_public(std::string text, const RunFacts& setting) {
  std::set<std::string, std::greater<>> homes(setting.homes.begin(), setting.homes.end());
  homes.insert({variable("HOME"), "/root"});
  for (std::string home : homes) {
    while (home.ends_with('/')) home.pop_back();
    replace_name(text, home, "~");
  }
  // Other users' too, and those of traces that do not name theirs.
  constexpr std::string_view kHomes = "/home/";
  for (std::size_t at = 0; (at = text.find(kHomes, at)) != std::string::npos; ++at)
    text.replace(at, text.find_first_of("/ ,", at + kHomes.size()) - at, "~");
  return without_hosts(text, setting.hosts);
}

std::set<std::string> packages_in(const RunFacts& setting) {
  std::set<std::string> files = setting.files;
  files.insert(setting.programs.begin(), setting.programs.end());
  for (const auto& [path, id] : setting.build_ids) files.insert(path);
  std::set<std::string> packages;
  for (const std::string& file : files) {
    if (const auto package = libraries::package_of(file)) packages.insert(package->text());
  }
  return packages;
}

std::vector<Paragraph> preamble(const Findings& findings) {
  const RunFacts& setting = findings.setting;
  std::set<std::string> repairs;
  for (const auto& [method, count] : findings.repairs)
    repairs.insert(fmt::format("{} ({})", method, count));
  std::vector<Paragraph> text;
  const auto add = [&](const char* label, const std::set<std::string>& lines, const char* if_none) {
    text.push_back({fmt::format("{}{}", label, lines.empty() ? fmt::format(" {}", if_none) : "")});
    for (const std::string& line : lines) text.push_back({line, 2});
  };
  add("Packages:", packages_in(setting), "none found for the files in the trace");
  std::set<std::string> ids;
  for (const auto& [path, id] : setting.build_ids) ids.insert(fmt::format("{} {}", path, id));
  add("Build ids:", ids, "not recorded");
  add("Other preloads:", setting.preloads, "none recorded");
  text.push_back({"Changed by gpushim: " + (repairs.empty() ? "nothing" : listed(repairs))});
  add("gpushim:", setting.shims, "not recorded");
  add("Program:", setting.programs, "not recorded");
  add("GPU:", setting.machines, "none was seen");
  return text;
}

// In a block of code no name can become markup, a link or a mention.
std::string block(const std::vector<Paragraph>& paragraphs, const RunFacts& setting) {
  std::string body;
  for (const Paragraph& paragraph : paragraphs)
    body += paragraph.text.empty()
                ? "\n"
                : wrapped(made_public(paragraph.text, setting), paragraph.indent);
  std::string fence = "```";
  while (body.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{}text\n{}{}\n", fence, body, fence);
}

}  // namespace

std::string findings_in_markdown(const Findings& findings) {
  return fmt::format("### Versions\n\n{}\n### What gpushim saw\n\n{}",
                     block(preamble(findings), findings.setting),
                     block(findings_in_words(findings), findings.setting));
}

}  // namespace gpushim::command
