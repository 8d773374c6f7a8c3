#include "pack/includes.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "cache/digest.hpp"
#include "libraries/file.hpp"

namespace gpushim::pack {
namespace {

struct PathOption {
  std::string_view flag;
  std::vector<std::string> Options::* list;
};

constexpr auto kPathOptions = std::to_array<PathOption>({{"--include-path", &Options::folders},
                                                         {"--pre-include", &Options::pre_included},
                                                         {"-include", &Options::pre_included},
                                                         {"-I", &Options::folders}});

class Inputs {
 public:
  explicit Inputs(const Options& options) : folders_(options.folders) {}

  // Every file of that name counts, so the order of the search need not be known.
  bool include(std::string_view name, const std::string& beside) {
    return add(path_in(beside, name)) &&
           std::ranges::all_of(
               folders_, [&](const std::string& folder) { return add(path_in(folder, name)); });
  }

  std::string digests;

 private:
  bool add(const std::string& path) {
    const std::string real = libraries::real_path(path);
    if (!is_regular_file(real) || !seen_.insert(real).second) return true;
    const auto text = read_text(real);
    if (!text) return false;
    digests += fmt::format("{} {}\n", path, cache::digest_of(*text).text());
    return std::ranges::all_of(split(*text, '\n'), [&](std::string_view line) {
      return follow(trim(line), folder_of(path));
    });
  }

  bool follow(std::string_view line, const std::string& beside) {
    constexpr std::string_view kWord = "include";
    // A comment may come first.
    if (const std::size_t end = line.substr(0, line.find('#')).rfind("*/"); end != line.npos)
      line = trim(line.substr(end + 2));
    if (!line.starts_with('#') || !trim(line.substr(1)).starts_with(kWord)) return true;
    const std::string_view name = trim(line.substr(line.find(kWord) + kWord.size()));
    if (!name.starts_with('"') && !name.starts_with('<')) return false;
    return include(name.substr(1, name.find_first_of("\">", 1) - 1), beside);
  }

  const std::vector<std::string>& folders_;
  std::set<std::string> seen_;
};

}  // namespace

Options options_of(const Entry& entry) {
  Options options;
  for (auto word = entry.options.begin(); word != entry.options.end(); ++word) {
    const auto* known = std::ranges::find_if(
        kPathOptions, [&](const PathOption& option) { return word->starts_with(option.flag); });
    if (known == kPathOptions.end()) {
      options.words.push_back(*word);
      continue;
    }
    std::string_view path = trim(std::string_view(*word).substr(known->flag.size()));
    if (path.starts_with('=')) path.remove_prefix(1);
    if (path.empty() && word + 1 != entry.options.end()) path = *++word;
    // A header to include first may also be one that the search finds.
    const std::string in_pack = path_in(entry.folder, path);
    const bool there = known->list == &Options::folders || is_regular_file(in_pack);
    (options.*known->list).push_back(there ? in_pack : std::string(path));
  }
  return options;
}

std::optional<std::string> digest_of_inputs(const std::string& source, const Options& options) {
  Inputs inputs(options);
  const auto include = [&](const std::string& name) {
    return inputs.include(name, folder_of(source));
  };
  if (!include(source) || !std::ranges::all_of(options.pre_included, include)) return std::nullopt;
  return cache::digest_of(inputs.digests).text();
}

}  // namespace gpushim::pack
