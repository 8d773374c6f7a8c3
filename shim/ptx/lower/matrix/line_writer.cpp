// Reorders straight-line code so that mma which share fragments run together, as a grid.
//
// Instructions keep their order, but for these. An mma moves up to join an earlier one, with the
// arithmetic and loads that it needs. What uses a grid's results moves up behind it, so that they
// need no registers for long. An ldmatrix waits until its results are wanted.
#include "ptx/lower/matrix/line_writer.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "ptx/limits.hpp"
#include "ptx/lower/matrix/grid_choice.hpp"
#include "ptx/lower/matrix/rewrites.hpp"
#include "ptx/lower/matrix/sums.hpp"
#include "ptx/lower/scratch.hpp"

namespace gpushim::ptx::matrix {
namespace {

// These bound the time that a line takes, to a multiple of its length.
constexpr int kMostLookedAt = 2048;
constexpr std::size_t kMostCandidates = 128;
// Of registers that would be free again if products did not wait for the rest of their chain.
constexpr int kMostHeldBack = 24;

// A grid whose results have not been stored yet.
struct OpenGrid {
  TileGrid tiles;
  Sums sums;
  int first = 0;       // the place of its first product
  int held_since = 0;  // registers written after that, which products that wait are holding
};

// An address that an ldmatrix has named, and that one's offset.
struct Base {
  std::string address;
  std::uint32_t offset = 0;
};

// What is known of a node, beyond its place in the order.
struct Work {
  Instruction instruction;  // of an mma or ldmatrix
  std::optional<Product> product;
  bool is_matrix_load = false;
  bool done = false;
  std::shared_ptr<OpenGrid> open;
};

class LineWriter {
 public:
  LineWriter(std::vector<Node> line, const Dialect& dialect, const Registers& registers,
             std::string_view prefix)
      : line_(std::move(line)),
        work_(line_.size()),
        prefix_(prefix),
        out_(dialect, registers, none_) {
    for (std::size_t i = 0; i < line_.size(); ++i) {
      const Statement& statement = line_[i].statement;
      if (!statement.is_any("mma", "ldmatrix") || !has_plain_operands(statement)) continue;
      if (line_[i].kind == Node::Kind::kFence) continue;
      Work& work = work_[i];
      work.instruction = Instruction::parse(statement);
      Emitter reader(dialect, registers, work.instruction);
      if (statement.is("mma")) work.product = read_grid_member(work.instruction, reader);
      work.is_matrix_load = statement.is("ldmatrix") && is_plain_load(work.instruction, reader);
    }
  }

  bool has_work() const {
    return std::ranges::any_of(work_, [&](const Work& work) {
      return work.product || (work.is_matrix_load && !out_.dialect().has(kMatrixLoad));
    });
  }

  Gathered write(const Mentions& mentions) && {
    link_nodes(line_, mentions);
    out_.emit("mov.u32 #r_lane, %laneid;");
    for (int at = 0; at < std::ssize(line_); ++at) {
      if (line_[at].kind == Node::Kind::kFence) use_waiting_loads(at);
      if (work_[at].done || work_[at].is_matrix_load) continue;
      work_[at].product ? multiply_from(at) : run({at});
    }
    for (int at = 0; at < std::ssize(line_); ++at) run({at});
    flush();
    return {fmt::format("{{\n{}{}}}", name_scratch(emitted_, prefix_).declarations, text_),
            !std::move(out_).finish().slow.empty()};
  }

 private:
  // Parts of vector registers are not followed.
  static bool has_plain_operands(const Statement& statement) {
    return statement.text.size() <= kLongestInstruction &&
           statement.operands.find('.') == std::string_view::npos;
  }

  std::vector<int> needs(int at) const {
    std::vector<int> all = line_[at].after;
    std::ranges::copy_if(line_[at].sources, std::back_inserter(all), [](int i) { return i >= 0; });
    return all;
  }

  void flush() {
    const std::string text = out_.take();
    emitted_ += text;
    text_ += name_scratch(text, prefix_).text;
  }

  // Writes these nodes and all that they need, none of which is a product that is still to do.
  void run(std::vector<int> wanted) {
    std::set<int> all;
    while (!wanted.empty()) {
      const int at = wanted.back();
      wanted.pop_back();
      if (work_[at].open) close(work_[at].open);
      if (work_[at].done || !all.insert(at).second) continue;
      std::ranges::copy(needs(at), std::back_inserter(wanted));
    }
    for (const int at : all) {
      work_[at].is_matrix_load ? load(at) : copy(line_[at]);
      work_[at].done = true;
    }
  }

  void copy(const Node& node) {
    if (node.kind == Node::Kind::kFence) {
      for (const auto& grid : std::exchange(unfinished_, {})) finish(*grid);
      in_step_ = false;
    }
    flush();
    (text_ += node.text) += '\n';
  }

  void load(int at) {
    const auto is_done = [&](int reader) { return work_[reader].done; };
    if (!line_[at].escapes && std::ranges::all_of(line_[at].readers, is_done)) return;
    const Instruction& in = work_[at].instruction;
    if (out_.dialect().has(kMatrixLoad)) return copy(line_[at]);
    synchronize();
    const Rows rows = rows_of(at);
    const Fragment results = out_.elements(in.operands[0]);
    for (std::size_t i = 0; i < results.size(); ++i) load_word(results[i], rows, i, out_);
  }

  // Of an ldmatrix that could run now.
  Rows rows_of(int at) {
    constexpr std::uint32_t kFarthest = 1 << 20;
    const Instruction& in = work_[at].instruction;
    Base& base = bases_[{line_[at].base, in.without("trans").opcode}];
    if (base.address.empty() || line_[at].offset - base.offset + kFarthest > 2 * kFarthest)
      base = {row_address(in, in.operands[1], out_), line_[at].offset};
    return {base.address, static_cast<int>(line_[at].offset - base.offset), in.has("trans")};
  }

  // As the originals do, so that lanes see what others have stored.
  void synchronize() {
    if (!std::exchange(in_step_, true) && out_.sm() >= kFirstIndependentSm)
      out_.emit("bar.warp.sync -1;");
  }

  void finish(OpenGrid& grid) {
    grid.sums.finish(out_);
    grid.held_since = 0;
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): it ends the references that it is given.
  void close(std::shared_ptr<OpenGrid> grid) {
    std::vector<Fragment> results;
    for (const int member : grid->tiles.members) {
      results.push_back(work_[member].product->d);
      work_[member].open = nullptr;
    }
    grid->sums.store(results, out_);
  }

  // The nodes from `first` on that could run now, if arithmetic and loads ran first. Those that are
  // not among them wait for a fence or a product.
  std::vector<int> ready_from(int first) const {
    std::vector<int> ready;
    const int end = std::min<int>(first + kMostLookedAt, std::ssize(line_));
    std::vector<bool> holds_up(end - first);
    std::size_t products = 0;
    for (int at = first; at < end && products < kMostCandidates; ++at) {
      if (work_[at].done) continue;
      const auto waits = [&](int other) { return other >= first && holds_up[other - first]; };
      const bool can_run = line_[at].kind != Node::Kind::kFence &&
                           std::ranges::none_of(line_[at].sources, waits) &&
                           std::ranges::none_of(line_[at].after, waits);
      if (can_run) ready.push_back(at);
      holds_up[at - first] = !can_run || work_[at].product;
      products += work_[at].product.has_value();
    }
    return ready;
  }

  // A fence would force the loads before it into registers, so their products go first if they can.
  void use_waiting_loads(int fence) {
    for (const int load : line_[fence].after) {
      for (const int reader : line_[load].readers) {
        if (!work_[load].is_matrix_load || work_[load].done || work_[reader].done ||
            !work_[reader].product) {
          continue;
        }
        const std::vector<int> ready = ready_from(fence);
        if (!std::ranges::binary_search(ready, reader)) break;
        multiply(reader, ready, fence);
      }
    }
  }

  void multiply_from(int at) { multiply(at, ready_from(at), at); }

  // Tells a fragment from others, among which are the same registers at other times.
  std::string identity(int at, const Fragment& fragment) const {
    std::string text;
    for (const std::string& name : fragment)
      text += fmt::format("{}@{},", name, line_[at].source_of(name));
    return text;
  }

  // The product that adds to this one's result, if nothing else can see that result.
  std::optional<int> successor(int at) const {
    const Node& node = line_[at];
    if (node.escapes || node.readers.size() != 1) return std::nullopt;
    const int next = node.readers[0];
    const std::optional<Product>& product = work_[next].product;
    if (!product || work_[next].instruction.opcode != work_[at].instruction.opcode ||
        product->c != work_[at].product->d ||
        std::ranges::count(line_[next].sources, at) != std::ssize(product->c)) {
      return std::nullopt;
    }
    const auto is_from_here = [&](auto& name) { return line_[next].source_of(name) == at; };
    return std::ranges::all_of(product->c, is_from_here) ? std::optional(next) : std::nullopt;
  }

  // The grid that carries on from `open`, if it includes `seed` and can run now.
  std::optional<TileGrid> continuation(const OpenGrid& open, int seed,
                                       std::span<const Candidate> candidates) const {
    TileGrid next = open.tiles;
    for (int& member : next.members) member = successor(member).value_or(-1);
    if (std::ranges::count(next.members, seed) == 0 || !is_grid(next, candidates))
      return std::nullopt;
    return next;
  }

  // Runs a grid that has `seed`. `ready` is ready_from(first).
  void multiply(int seed, const std::vector<int>& ready, int first) {
    const Product& form = *work_[seed].product;
    std::vector<Candidate> candidates;
    for (const int at : ready) {
      const std::optional<Product>& product = work_[at].product;
      if (product && work_[at].instruction.opcode == work_[seed].instruction.opcode) {
        candidates.push_back({at, identity(at, product->a), identity(at, product->b),
                              line_[at].source_of(product->b[0])});
      }
    }
    const int before = line_[seed].source_of(form.c[0]);
    std::shared_ptr<OpenGrid> grid = before < 0 ? nullptr : work_[before].open;
    const auto next = grid ? continuation(*grid, seed, candidates) : std::nullopt;
    const TileGrid tiles = next ? *next : choose_grid(seed, candidates, form);
    if (next) {
      for (const int member : grid->tiles.members) work_[member].open = nullptr;
      grid->tiles = tiles;
    }
    run_all_but_factors(tiles);
    synchronize();
    if (!next) {
      std::vector<Fragment> c;
      c.reserve(tiles.members.size());
      for (const int member : tiles.members) c.push_back(work_[member].product->c);
      grid = std::make_shared<OpenGrid>(OpenGrid{tiles, Sums(form, c, tiles.columns, out_), seed});
    }
    grid->sums.add(factors_of(*grid), out_);
    unfinished_.push_back(grid);
    if (grid->held_since > kMostHeldBack) finish(*grid);
    for (const int member : tiles.members) work_[member].done = true, work_[member].open = grid;
    if (grid->sums.chains() &&
        std::ranges::all_of(tiles.members, [&](int at) { return successor(at).has_value(); })) {
      return;
    }
    close(grid);
    run_readers(tiles, first);
  }

  void run_all_but_factors(const TileGrid& tiles) {
    std::vector<int> wanted;
    for (const int member : tiles.members) {
      std::ranges::copy(line_[member].after, std::back_inserter(wanted));
      for (const std::string& name : work_[member].product->c) {
        if (const int source = line_[member].source_of(name); source >= 0) wanted.push_back(source);
      }
    }
    run(wanted);
  }

  // Offers a fragment in memory, if it all comes from one ldmatrix that has not run.
  Factor offer(int at, const Fragment& fragment) {
    Factor factor{fragment};
    const int load = line_[at].source_of(fragment[0]);
    const auto is_loaded = [&](auto& name) { return line_[at].source_of(name) == load; };
    if (load < 0 || !work_[load].is_matrix_load || work_[load].done || line_[load].escapes ||
        out_.dialect().has(kMatrixLoad) || !std::ranges::all_of(fragment, is_loaded)) {
      return factor;
    }
    const Instruction& in = work_[load].instruction;
    run(needs(load));
    factor.rows = rows_of(load);
    const Fragment loaded = out_.elements(in.operands[0]);
    for (const std::string& name : fragment)
      factor.matrices.push_back(static_cast<int>(std::ranges::find(loaded, name) - loaded.begin()));
    return factor;
  }

  Factors factors_of(OpenGrid& grid) {
    const TileGrid& tiles = grid.tiles;
    Factors factors;
    std::vector<int> owners;
    for (std::size_t i = 0; i < tiles.members.size(); i += tiles.columns) {
      owners.push_back(tiles.members[i]);
      factors.a.push_back(offer(owners.back(), work_[owners.back()].product->a));
    }
    for (int i = 0; i < tiles.columns; ++i) {
      owners.push_back(tiles.members[i]);
      factors.b.push_back(offer(owners.back(), work_[owners.back()].product->b));
    }
    grid.sums.choose_sources(factors);
    for (std::size_t i = 0; i < owners.size(); ++i) {
      Factor& factor = i < factors.a.size() ? factors.a[i] : factors.b[i - factors.a.size()];
      if (factor.rows) continue;
      for (const std::string& name : factor.registers) {
        const int source = line_[owners[i]].source_of(name);
        if (source < 0) continue;
        if (source > grid.first || !work_[source].done) ++grid.held_since;
        run({source});
      }
      factor.registers = copied(factor.registers, 32, out_);
    }
    return factors;
  }

  void run_readers(const TileGrid& tiles, int first) {
    std::set<int> writers(tiles.members.begin(), tiles.members.end());
    for (const int at : ready_from(first)) {
      const auto is_writer = [&](int source) { return writers.contains(source); };
      if (work_[at].product || line_[at].kind != Node::Kind::kArithmetic ||
          std::ranges::none_of(line_[at].sources, is_writer)) {
        continue;
      }
      run({at});
      writers.insert(at);
    }
  }

  std::vector<Node> line_;
  std::vector<Work> work_;
  std::string_view prefix_;
  Instruction none_;
  Emitter out_;
  std::vector<std::shared_ptr<OpenGrid>> unfinished_;
  std::map<std::pair<int, std::string>, Base> bases_;
  bool in_step_ = false;
  std::string text_;
  std::string emitted_;  // with its scratch names still unnamed
};

}  // namespace

std::optional<Gathered> write_line(std::vector<Node> line, const Mentions& mentions,
                                   const Dialect& dialect, const Registers& registers,
                                   std::string_view prefix) {
  LineWriter writer(std::move(line), dialect, registers, prefix);
  if (!writer.has_work()) return std::nullopt;
  return std::move(writer).write(mentions);
}

}  // namespace gpushim::ptx::matrix
