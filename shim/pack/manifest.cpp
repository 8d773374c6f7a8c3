#include "pack/manifest.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "pack/json.hpp"

namespace gpushim::pack {
namespace {

using JsonKind = JsonValue::Kind;

constexpr int kSchema = 1;
constexpr std::size_t kLargestText = 16 << 20;

struct KindRow {
  const char* key;
  Entry::Kind kind;
  std::string_view extra;  // the one other key that it takes
};

constexpr auto kKinds = std::to_array<KindRow>({{"source", Entry::Kind::kSource, "options"},
                                                {"donor", Entry::Kind::kDonor, "donor"},
                                                {"host", Entry::Kind::kHost, "symbol"}});

Result<std::string> text_at(const JsonValue& item, const char* key) {
  const JsonValue* value = item.member(key);
  if (value == nullptr || value->text.empty()) return make_error(R"(needs a text as "{}")", key);
  return value->text;
}

Result<Entry> read_entry(const JsonValue& item, const std::string& folder) {
  const auto given = [&](const KindRow& row) { return item.member(row.key) != nullptr; };
  if (std::ranges::count_if(kKinds, given) != 1)
    return Error{R"(needs exactly one of "source", "donor" and "host")"};
  const KindRow& row = *std::ranges::find_if(kKinds, given);
  for (const JsonValue& member : item.children) {
    const std::string& key = member.key;
    if (key != "match" && key != row.key && key != row.extra)
      return make_error(R"(has "{}", which a {} does not take)", key, row.key);
  }
  const auto match = text_at(item, "match");
  const auto file = text_at(item, row.key);
  const auto symbol = row.kind == Entry::Kind::kHost ? text_at(item, "symbol") : std::string();
  for (const auto* text : {&match, &file, &symbol}) {
    if (!*text) return text->error();
  }
  Entry entry{*match, row.kind, path_in(folder, *file), *symbol, {}, folder};
  if (const JsonValue* options = item.member("options")) {
    for (const JsonValue& option : options->children) {
      if (option.kind == JsonKind::kText) entry.options.push_back(option.text);
    }
    if (options->kind != JsonKind::kList || entry.options.size() != options->children.size())
      return Error{R"(needs a list of texts as "options")"};
  }
  if (row.kind == Entry::Kind::kSource && lower_case(*file).ends_with(".ptx")) {
    if (!entry.options.empty()) return Error{R"(has "options", which PTX does not take)"};
    entry.kind = Entry::Kind::kPtx;
  }
  return entry;
}

Result<std::vector<Entry>> read_entries(std::string_view text, const std::string& folder) {
  const auto pack = read_json(text);
  if (!pack) return pack.error();
  if (const JsonValue* schema = pack->member("schema");
      schema == nullptr || schema->number != kSchema)
    return make_error(R"(it needs "schema": {}, the only one that this gpushim reads)", kSchema);
  const JsonValue* kernels = pack->member("kernels");
  if (kernels == nullptr || kernels->kind != JsonKind::kList)
    return Error{R"(it needs a list as "kernels")"};
  std::vector<Entry> entries;
  for (const JsonValue& item : kernels->children) {
    auto entry = read_entry(item, folder);
    if (!entry) return make_error("entry {} {}", entries.size() + 1, entry.error().message);
    entries.push_back(*std::move(entry));
  }
  return entries;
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
  std::string file = absolute_path(path);
  if (file_name(file) != "pack.json") file = path_in(file, "pack.json");
  const auto text = read_text(file);
  if (!text) return text.error();
  auto entries = read_entries(*text, folder_of(file));
  if (!entries) return make_error("{}: {}", file, entries.error().message);
  return entries;
}

Result<std::string> read_text(const std::string& path) {
  const auto file = map_file(path);
  if (!file) return file.error();
  if (file->bytes.size() > kLargestText) return make_error("{}: it is larger than 16 MiB", path);
  return std::string(without_byte_order_mark(file->bytes.text()));
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace gpushim::pack
