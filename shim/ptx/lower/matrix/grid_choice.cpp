#include "ptx/lower/matrix/grid_choice.hpp"

#include <algorithm>
#include <map>

namespace gpushim::ptx::matrix {
namespace {

constexpr std::size_t kMostRows = 4;
constexpr std::size_t kMostColumns = 8;

// Sums of integers are scaled and dropped at once, so a grid of them takes registers that the
// original did not. llama.cpp's Q6_K has two short products live at a time, and would spill.
std::size_t most_tiles(const Product& form) {
  return form.d_type == "s32" && form.depth() == 1 ? 8 : 16;
}

const Candidate* find_candidate(int id, std::span<const Candidate> candidates) {
  const auto found = std::ranges::find(candidates, id, &Candidate::id);
  return found == candidates.end() ? nullptr : &*found;
}

}  // namespace

TileGrid choose_grid(int seed, std::span<const Candidate> candidates, const Product& form) {
  const Candidate& first = *find_candidate(seed, candidates);
  using Key = std::pair<std::string_view, std::string_view>;
  std::map<Key, const Candidate*> products = {{{first.a, first.b}, &first}};
  std::vector<const Candidate*> columns = {&first}, rows = {&first};
  for (const Candidate& other : candidates) {
    if (!products.emplace(Key(other.a, other.b), &other).second) continue;
    if (other.a == first.a) columns.push_back(&other);
    if (other.b == first.b) rows.push_back(&other);
  }
  // Volta takes two tiles at a time, and from memory only if one ldmatrix names both.
  std::ranges::stable_sort(columns, {}, [&](const Candidate* column) {
    return std::pair(column->b_source != first.b_source, column->b_source);
  });

  TileGrid best;
  double least = 0;
  for (std::size_t width = std::min(columns.size(), kMostColumns); width > 0; --width) {
    if (width % 2 != 0 && width != 1 && width != columns.size()) continue;
    TileGrid grid{.columns = static_cast<int>(width)};
    std::size_t height = 0;
    for (const Candidate* row : rows) {
      const auto has = [&](const Candidate* column) {
        return products.contains({row->a, column->b});
      };
      if (height == kMostRows || (height + 1) * width > most_tiles(form)) break;
      if (!std::all_of(columns.begin(), columns.begin() + grid.columns, has)) continue;
      for (std::size_t i = 0; i < width; ++i)
        grid.members.push_back(products.at({row->a, columns[i]->b})->id);
      ++height;
    }
    const double fetched = 1.0 / static_cast<double>(width) + 1.0 / static_cast<double>(height);
    if (best.members.empty() || fetched < least) best = grid, least = fetched;
  }
  return best;
}

bool is_grid(const TileGrid& grid, std::span<const Candidate> candidates) {
  std::vector<const Candidate*> tiles;
  for (const int id : grid.members) {
    const std::size_t column = tiles.size() % grid.columns;
    const std::size_t row_start = tiles.size() - column;
    tiles.push_back(find_candidate(id, candidates));
    const Candidate* tile = tiles.back();
    if (tile == nullptr || tile->a != tiles[row_start]->a || tile->b != tiles[column]->b)
      return false;
  }
  return true;
}

}  // namespace gpushim::ptx::matrix
