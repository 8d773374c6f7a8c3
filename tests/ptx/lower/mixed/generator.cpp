#include "generator.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "frame.hpp"
#include "ptx/instruction.hpp"
#include "statements.hpp"

namespace gpushim::mixed {
namespace {

using cases::replaced;

constexpr int kDeepest = 3;

// A stretch of code. %m<depth> holds the lanes that are in it, and perhaps some that have exited.
struct Region {
  Together together;
  int depth = 0;
  bool may_exit = false;
  std::string end;  // a label that lanes may leave it for, if any

  std::string mask() const { return fmt::format("%m{}", depth); }
};

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) {}

  Kernel run() && {
    // The last has half a warp, which no matrix instruction may run in.
    const unsigned threads = std::array{32, 64, 64, 80}[below(4)];
    kernel_.launch = {.native_sm = 100,
                      .block_size = threads,
                      .input = random_input(random_),
                      .output_size = kOutputBytes};
    if (below(4) == 0) kernel_.lowest_sm = 70;

    add(function_start());
    fill({Together::kLanes, 1, false, "return"}, 3);
    add("return:\nret;\n}\n" + kernel_start());
    in_kernel_ = true;
    fill({threads % 32 == 0 ? Together::kBlock : Together::kLanes}, 8);
    fill({Together::kLanes, 0, true, "finish"}, 5);
    // With this many products in a function, their replacements become calls.
    add(kernel_end(below(32) == 0 ? 161 : below(8) == 0 ? 33 : 0));
    return std::move(kernel_);
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  void add(const std::string& text) { kernel_.pieces.push_back({text + '\n'}); }
  std::string label() { return fmt::format("L{}", labels_++); }
  Together at_most(Together most) {
    return below(2) == 0 ? most : static_cast<Together>(below(static_cast<int>(most) + 1));
  }

  // Sets %t to bits that are the same in the threads that stay `together`.
  std::string draw_bits(Together together) {
    const std::size_t offset = 4 * below(256);
    if (together == Together::kLanes && below(2) == 0) return "shr.u32 %t, %sum, 9;";
    const char* from = std::array{"%values", "%warp_values", "%in"}[static_cast<int>(together)];
    return fmt::format("ld.global.u32 %t, [{}+{}];", from, offset);
  }

  // Sets a predicate, which holds in half of the threads or in one of eight.
  std::string condition(std::string_view name, Together together, bool rare = false) {
    return fmt::format("{}and.b32 %t, %t, {}; setp.eq.u32 {}, %t, 1;", draw_bits(together),
                       rare ? 7 : 1, name);
  }

  // The lanes of `among` in which `predicate` holds.
  static std::string ballot(std::string_view to, std::string_view predicate,
                            std::string_view among) {
    return fmt::format("vote.sync.ballot.b32 %t, {}, {}; and.b32 {}, %t, {};", predicate, among, to,
                       among);
  }

  void fill(const Region& region, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t choice = below(20);
      const bool may_nest = region.depth < kDeepest;
      if (choice < 3 && may_nest) {
        branch(region);
      } else if (choice < 5 && may_nest) {
        loop(region);
      } else if (choice == 5 && !region.end.empty()) {
        leave(region);
      } else if ((choice == 6 || choice == 7) && region.may_exit) {
        add(fmt::format("{}@%c st.global.u32 [%own+32], %sum;{}",
                        condition("%c", Together::kLanes, true),
                        choice == 6 ? "@%c exit;" : "@%c ret;"));
      } else if (choice == 8 && in_kernel_) {
        add(call(region.mask()));
      } else {
        statement(region);
      }
    }
  }

  Region inside(const Region& outer) {
    return {at_most(outer.together), outer.depth + 1, outer.may_exit, label()};
  }

  void branch(const Region& outer) {
    const Region inner = inside(outer);
    const std::string otherwise = label();
    add(fmt::format("{}{}@!%c xor.b32 {}, {}, {}; @!%c bra {};", condition("%c", inner.together),
                    ballot(inner.mask(), "%c", outer.mask()), inner.mask(), inner.mask(),
                    outer.mask(), otherwise));
    fill(inner, 1 + below(3));
    add(fmt::format("bra {};\n{}:", inner.end, otherwise));
    fill(inner, below(3));
    add(fmt::format("{}:", inner.end));
  }

  // Of one to four rounds.
  void loop(const Region& outer) {
    const Region inner = inside(outer);
    const std::string again = label();
    const std::string left = fmt::format("%n{}", inner.depth);
    add(fmt::format("{}and.b32 {}, %t, 3; mov.b32 {}, {};\n{}:", draw_bits(inner.together), left,
                    inner.mask(), outer.mask(), again));
    fill(inner, 1 + below(3));
    add(fmt::format("setp.ne.u32 %c, {}, 0; sub.u32 {}, {}, 1;{}@%c bra {};\n{}:", left, left, left,
                    ballot(inner.mask(), "%c", inner.mask()), again, inner.end));
  }

  void leave(const Region& region) {
    add(fmt::format("{}{}@%c bra {};", condition("%c", region.together, true),
                    ballot(region.mask(), "!%c", region.mask()), region.end));
  }

  const Family& family_for(const Region& region) {
    for (;;) {
      const Family& family = families()[below(families().size())];
      if (family.needs <= region.together && (!family.waits || kernel_.lowest_sm >= 70)) {
        return family;
      }
    }
  }

  // Gives each register of `text` another number. Returns the new names.
  std::vector<std::string> choose_registers(std::string& text, bool any_aliasing) {
    std::map<std::string, std::string> chosen;
    std::vector<std::string> names;
    std::string renamed;
    const char* copied = text.data();
    for (const std::string_view name : ptx::identifiers_in(text)) {
      const Pool* pool = pool_of(name);
      if (pool == nullptr) continue;
      std::string& choice = chosen[std::string(name)];
      while (choice.empty()) {
        const std::string drawn = fmt::format("{}{}", pool->stem, below(pool->count));
        const bool is_new = std::ranges::find(names, drawn) == names.end();
        // Two predicates are both results.
        if (is_new || (any_aliasing && pool->bits > 1)) choice = drawn;
        if (is_new) names.push_back(drawn);
      }
      renamed.append(copied, name.begin()) += choice;
      copied = name.data() + name.size();
    }
    text = renamed + copied;
    return names;
  }

  void statement(const Region& region) {
    const Family& family = family_for(region);
    const auto& row = family.rows[below(family.rows.size())];
    std::string text = row[below(row.size())];
    if (text.find("%mine") != text.npos || text.find("%either") != text.npos) {
      text += "ld.shared.v2.u64 {%d8,%d9}, [%mine]; ld.shared.v2.u64 {%d10,%d11}, [%mine+16];";
    }
    const std::vector<std::string> names = choose_registers(text, family.any_aliasing);
    std::string before;
    for (const std::string& name : names) {
      if (below(2) == 0) before += load_register(name, 8 * below(512));
    }

    std::string guard;
    std::string members = region.mask();
    const bool collective = text.find("%members") != text.npos;
    const std::size_t form = below(4);
    if (form < 2) {
      // A guard of the pool may be the instruction's own result.
      const bool of_pool = family.any_aliasing;
      const std::string predicate = of_pool ? fmt::format("%p{}", below(4)) : "%c";
      if (!of_pool) before += condition(predicate, family.needs);
      const std::string holds = (form == 0 ? "!" : "") + predicate;
      guard = fmt::format("@{} ", holds);
      if (collective) before += ballot(members = "%group", holds, region.mask());
    } else if (form == 2 && collective) {
      // Two groups at one instruction, each with its own mask.
      before +=
          fmt::format("{}{}@!%c xor.b32 %group, %group, {};", condition("%c", Together::kLanes),
                      ballot("%group", "%c", members), members);
      members = "%group";
    }
    text =
        fmt::format("{}\n{}\n", before, replaced(replaced(text, "@ ", guard), "%members", members));
    for (const std::string& name : names) text += hash_register(name);
    kernel_.pieces.push_back({text + '\n', true});
  }

  cases::Random random_;
  Kernel kernel_;
  int labels_ = 0;
  bool in_kernel_ = false;
};

}  // namespace

std::string Kernel::text() const {
  std::string all;
  for (const Piece& piece : pieces) all += piece.text;
  return all;
}

Kernel generate(std::uint64_t seed) { return Generator(seed).run(); }

}  // namespace gpushim::mixed
