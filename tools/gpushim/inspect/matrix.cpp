#include "inspect/matrix.hpp"

#include <array>

#include "common/terminal.hpp"

namespace gpushim::command::inspection {
namespace {

struct Mark {
  image::Kind kind;
  char all;
  char some;
  std::string_view meaning;
};

constexpr auto kMarks = std::to_array<Mark>({{image::Kind::kCubin, 'M', 'm', "machine code"},
                                             {image::Kind::kPtx, 'P', 'p', "PTX"},
                                             {image::Kind::kLtoIr, 'L', 'l', "LTO IR"}});

struct Column {
  std::string heading;
  std::vector<std::string> cells;

  std::size_t width() const {
    std::size_t most = heading.size();
    for (const std::string& cell : cells) most = std::max(most, cell.size());
    return most + 1;
  }
};

// nvcc adds a module without PTX to most programs, so "all" would hardly ever be true.
bool is_in_most(const File& file, std::size_t count) { return 2 * count >= file.modules; }

// The least locked target of each number speaks for it: sm_90 before sm_90a.
std::string cell_of(const File& file, int sm) {
  std::string cell;
  Arch loosest{sm, Arch::Lock::kArch};
  for (const Mark& mark : kMarks) {
    std::size_t most = 0;
    for (const Inventory* inventory : {&file.images, &file.relocatable_images}) {
      for (const auto& [key, tally] : *inventory) {
        if (key.first != mark.kind || key.second.sm != sm) continue;
        most = std::max(most, tally.count);
        loosest = std::min(loosest, key.second);
      }
    }
    if (most > 0) cell += is_in_most(file, most) ? mark.all : mark.some;
  }
  return cell.empty() ? "." : cell + loosest.text().substr(Arch{sm}.text().size());
}

std::vector<Column> columns_of(const std::vector<File>& files) {
  std::set<int> numbers;
  Column modules{"modules"};
  for (const File& file : files) {
    modules.cells.push_back(fmt::to_string(file.modules));
    for (const Inventory* inventory : {&file.images, &file.relocatable_images}) {
      for (const auto& [key, tally] : *inventory) numbers.insert(key.second.sm);
    }
  }
  std::vector<Column> columns = {modules};
  for (const int sm : numbers) {
    Column& column = columns.emplace_back(Column{fmt::to_string(sm)});
    for (const File& file : files) column.cells.push_back(cell_of(file, sm));
  }
  return columns;
}

// A name that is too long loses its middle: the start tells the library, and the end its version.
std::string fitted(std::string_view name, std::size_t width) {
  std::string text = printable(name);
  constexpr std::string_view kGap = "..";
  if (text.size() > width)
    text = printable(text.replace(width * 2 / 3, text.size() - width + kGap.size(), kGap));
  const auto is_letter_start = [](char byte) { return (byte & 0xc0) != 0x80; };
  const auto letters = static_cast<std::size_t>(std::ranges::count_if(text, is_letter_start));
  return text.append(width - std::min(width, letters), ' ');
}

void print_band(std::span<const Column> columns, const std::vector<std::string>& names,
                std::size_t name_width) {
  const auto line = [&](std::string_view name, auto text_of) {
    std::string text = fitted(name, name_width);
    for (const Column& column : columns)
      text += fmt::format("{}{}", std::string(column.width() - text_of(column).size(), ' '),
                          text_of(column));
    return text;
  };
  const auto heading = [](const Column& column) { return column.heading; };
  std::puts(painted(line("file", heading), Colour::kBold).c_str());
  for (std::size_t row = 0; row < names.size(); ++row) {
    const auto cell = [&](const Column& column) { return column.cells[row]; };
    if (std::ranges::any_of(columns, [&](const Column& column) { return cell(column) != "."; }))
      std::puts(line(names[row], cell).c_str());
  }
}

void print_legend(const std::vector<Column>& columns) {
  const auto is_used = [&](char letter) {
    return std::ranges::any_of(columns, [&](const Column& column) {
      return join(column.cells, "").find(letter) != std::string::npos;
    });
  };
  std::vector<std::string> meanings;
  for (const Mark& mark : kMarks) {
    if (is_used(mark.all) || is_used(mark.some))
      meanings.push_back(fmt::format("{} {}", mark.all, mark.meaning));
  }
  if (meanings.empty()) return;
  if (std::ranges::any_of(kMarks, is_used, &Mark::some))
    meanings.emplace_back("lower case in under half the modules");
  if (is_used('a')) meanings.emplace_back("a for that GPU alone");
  if (is_used('f')) meanings.emplace_back("f for its family alone");
  print_wrapped(fmt::format("By sm_ number: {}.", join(meanings, "; ")));
}

std::string_view last_parts(std::string_view path, std::size_t count) {
  std::size_t start = path.size();
  while (count-- > 0 && start != std::string_view::npos)
    start = start == 0 ? std::string_view::npos : path.rfind('/', start - 1);
  return path.substr(start + 1);
}

}  // namespace

std::vector<std::string> short_names(const std::vector<File>& files) {
  std::vector<std::string> names(files.size());
  for (std::size_t parts = 1; std::ranges::count(names, "") > 0; ++parts) {
    std::map<std::string_view, std::size_t> uses;
    for (const File& file : files) ++uses[last_parts(file.path, parts)];
    for (std::size_t i = 0; i < files.size(); ++i) {
      const std::string_view name = last_parts(files[i].path, parts);
      if (name == files[i].path || uses[name] == 1) {
        if (names[i].empty()) names[i] = name.empty() ? files[i].path : name;
      }
    }
  }
  return names;
}

void print_matrix(const std::vector<File>& files, const std::vector<std::string>& names) {
  constexpr std::size_t kLeastForNames = 24;
  const std::vector<Column> columns = columns_of(files);
  std::size_t columns_width = 0;
  for (const Column& column : columns) columns_width += column.width();
  std::size_t longest = sizeof "file";
  for (const std::string& name : names) longest = std::max(longest, printable(name).size() + 1);
  const bool one_band = columns_width + std::min(longest, kLeastForNames) <= kColumns;
  const std::size_t name_width =
      std::min(longest, one_band ? kColumns - columns_width : kColumns / 2);

  for (std::span rest(columns); !rest.empty();) {
    std::size_t count = 1;
    for (std::size_t used = name_width + rest[0].width();
         count < rest.size() && (used += rest[count].width()) <= kColumns;) {
      ++count;
    }
    print_band(rest.first(count), names, name_width);
    rest = rest.subspan(count);
    if (!rest.empty()) std::puts("");
  }
  print_legend(columns);
}

}  // namespace gpushim::command::inspection
