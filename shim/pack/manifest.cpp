#include "pack/manifest.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "base/text.hpp"

namespace gpushim::pack {
namespace {

using Json = nlohmann::json;

constexpr int kSchema = 1;
constexpr std::size_t kLargestManifest = 16 << 20;

struct KindRow {
  const char* key;
  Entry::Kind kind;
  std::string_view extra;  // the one other key that it takes
};

constexpr auto kKinds = std::to_array<KindRow>({{"source", Entry::Kind::kSource, "options"},
                                                {"donor", Entry::Kind::kDonor, "donor"},
                                                {"host", Entry::Kind::kHost, "symbol"}});

Result<std::string> text_at(const Json& item, const char* key) {
  const auto* text = item.contains(key) ? item[key].get_ptr<const std::string*>() : nullptr;
  if (text == nullptr || text->empty()) return Error{cat("needs a text as \"", key, '"')};
  return *text;
}

Result<Entry> read_entry(const Json& item, const std::filesystem::path& folder) {
  const auto given = [&](const KindRow& row) { return item.contains(row.key); };
  if (std::ranges::count_if(kKinds, given) != 1)
    return Error{R"(needs exactly one of "source", "donor" and "host")"};
  const KindRow& row = *std::ranges::find_if(kKinds, given);
  for (const auto& [key, value] : item.items()) {
    if (key != "match" && key != row.key && key != row.extra)
      return Error{cat("has \"", key, "\", which a ", row.key, " does not take")};
  }
  const auto match = text_at(item, "match");
  const auto file = text_at(item, row.key);
  const auto symbol = row.kind == Entry::Kind::kHost ? text_at(item, "symbol") : std::string();
  for (const auto* text : {&match, &file, &symbol}) {
    if (!*text) return text->error();
  }
  Entry entry{*match, row.kind, folder / *file, *symbol, {}, folder};
  if (item.contains("options")) {
    const Json& options = item["options"];
    if (!options.is_array() || !std::ranges::all_of(options, &Json::is_string))
      return Error{R"(needs a list of texts as "options")"};
    options.get_to(entry.options);
  }
  if (row.kind == Entry::Kind::kSource && lower_case(*file).ends_with(".ptx")) {
    if (!entry.options.empty()) return Error{R"(has "options", which PTX does not take)"};
    entry.kind = Entry::Kind::kPtx;
  }
  return entry;
}

Result<std::vector<Entry>> read_entries(std::string_view text,
                                        const std::filesystem::path& folder) try {
  if (text.size() > kLargestManifest) return Error{"it is larger than 16 MB"};
  const Json pack = Json::parse(text, nullptr, true, true);
  if (!pack.contains("schema") || pack["schema"] != kSchema)
    return Error{cat("it needs \"schema\": ", kSchema, ", the only one that this gpushim reads")};
  if (!pack.contains("kernels") || !pack["kernels"].is_array())
    return Error{R"(it needs a list as "kernels")"};
  std::vector<Entry> entries;
  for (const Json& item : pack["kernels"]) {
    auto entry = read_entry(item, folder);
    if (!entry) return Error{cat("entry ", entries.size() + 1, ' ', entry.error().message)};
    entries.push_back(*std::move(entry));
  }
  return entries;
} catch (const Json::exception& error) {
  const std::string_view words = error.what();
  return Error{cat("it is not JSON: ", words.substr(words.find(' ') + 1))};
}

}  // namespace

bool Entry::matches(const std::vector<std::string>& aliases) const {
  // A name that was pasted whole may have brackets in it.
  return std::ranges::any_of(aliases, [&](const std::string& alias) {
    return alias == match || fnmatch(match.c_str(), alias.c_str(), 0) == 0;
  });
}

std::string_view Entry::key() const {
  return std::ranges::find(kKinds, kind == Kind::kPtx ? Kind::kSource : kind, &KindRow::kind)->key;
}

Result<std::vector<Entry>> read_pack(const std::string& path) {
  std::error_code error;
  std::filesystem::path file = std::filesystem::absolute(path, error);
  if (file.filename() != "pack.json") file /= "pack.json";
  const auto mapped = map_file(file);
  if (!mapped) return mapped.error();
  auto entries = read_entries(mapped->bytes.text(), file.parent_path());
  if (!entries) return Error{cat(file.native(), ": ", entries.error().message)};
  return entries;
}

Result<std::string> read_text(const std::string& path) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  const auto file = map_file(path);
  if (!file) return file.error();
  const std::string_view text = file->bytes.text();
  return std::string(text.substr(text.starts_with(kMark) ? kMark.size() : 0));
}

}  // namespace gpushim::pack
