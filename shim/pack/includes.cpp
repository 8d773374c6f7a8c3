#include "pack/includes.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/text.hpp"
#include "repair/digest.hpp"

namespace gpushim::pack {
namespace {

namespace fs = std::filesystem;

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
  bool include(std::string_view name, const fs::path& beside) {
    return add(beside / name) && std::ranges::all_of(folders_, [&](const fs::path& folder) {
             return add(folder / name);
           });
  }

  std::string digests;

 private:
  bool add(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    const auto text = !error && seen_.insert(real).second ? read_text(real) : Error{};
    if (!text) return true;
    digests += cat(path.native(), ' ', repair::digest_of(*text).text(), '\n');
    return std::ranges::all_of(split(*text, '\n'), [&](std::string_view line) {
      return follow(trim(line), path.parent_path());
    });
  }

  bool follow(std::string_view line, const fs::path& beside) {
    constexpr std::string_view kWord = "include";
    if (!line.starts_with('#') || !trim(line.substr(1)).starts_with(kWord)) return true;
    const std::string_view name = trim(line.substr(line.find(kWord) + kWord.size()));
    if (!name.starts_with('"') && !name.starts_with('<')) return false;
    return include(name.substr(1, name.find_first_of("\">", 1) - 1), beside);
  }

  const std::vector<std::string>& folders_;
  std::set<fs::path> seen_;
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
    const fs::path in_pack = fs::path(entry.folder) / path;
    std::error_code error;
    const bool there = known->list == &Options::folders || fs::exists(in_pack, error);
    (options.*known->list).push_back(there ? in_pack.native() : std::string(path));
  }
  return options;
}

std::optional<std::string> digest_of_inputs(const std::string& source, const Options& options) {
  Inputs inputs(options);
  const auto include = [&](const std::string& name) {
    return inputs.include(name, fs::path(source).parent_path());
  };
  if (!include(source) || !std::ranges::all_of(options.pre_included, include)) return std::nullopt;
  return repair::digest_of(inputs.digests).text();
}

}  // namespace gpushim::pack
