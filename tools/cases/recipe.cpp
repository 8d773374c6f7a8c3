#include "recipe.hpp"

#include <algorithm>

#include "base/arch.hpp"

namespace gpushim::cases {

Recipes all_recipes() {
  Recipes all;
  for (const auto group :
       {conversions, arithmetic, comparisons, integers, accesses, atomics, barriers, warps}) {
    std::ranges::move(group(), std::back_inserter(all));
  }
  return all;
}

Recipes recipes_of(const std::vector<Case>& made) {
  Recipes recipes;
  for (const Case& c : made) recipes.push_back({c.name, [c] { return c; }});
  return recipes;
}

std::vector<std::string> spellings(std::string_view pattern) {
  std::vector<std::string> all = {""};
  std::vector<std::string> stems;
  std::size_t choice = 0;  // where the spellings of the current choice start
  for (const char c : pattern) {
    if (c == '<') {
      stems = all;
    } else if (c == '>') {
      stems.clear();
      choice = 0;
    } else if (c == '|' && !stems.empty()) {
      choice = all.size();
      all.insert(all.end(), stems.begin(), stems.end());
    } else {
      for (std::size_t i = choice; i < all.size(); ++i) all[i] += c;
    }
  }
  return all;
}

Opcode::Opcode(std::string text) : text_(std::move(text)) {
  for (const std::string_view word : split(text_, '.')) words_.emplace_back(word);
}

bool Opcode::has(std::string_view word) const {
  return std::ranges::find(words_, word) != words_.end();
}

std::string_view Opcode::which(std::string_view choices) const {
  for (const std::string_view choice : split(choices, ' ')) {
    if (has(choice)) return choice;
  }
  return {};
}

int Opcode::vector_size() const {
  const std::string_view vector = which("v2 v4 v8");
  return vector.empty() ? 1 : vector[1] - '0';
}

void for_each_form(std::initializer_list<Forms> table,
                   const std::function<void(std::string_view, const Opcode&)>& add) {
  for (const auto& [target, pattern] : table) {
    for (const std::string& text : spellings(pattern)) add(target, Opcode(text));
  }
}

Case kernel_case(const std::string& name, std::string_view target, std::string_view body) {
  const std::vector<std::string_view> words = split(target, ' ');
  return {.name = name,
          .native_sm = Arch::parse(words[0])->sm,
          .ptx = fmt::format(R"(.version {}
.target sm_{}
.address_size 64
.visible .entry run(.param .u64 in, .param .u64 out)
{{
.reg .b32 %thread; .reg .b64 %in, %out;
mov.u32 %thread, %tid.x;
ld.param.u64 %in, [in]; cvta.to.global.u64 %in, %in;
ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out;
{}
ret;
}}
)",
                             words.size() > 1 ? words[1] : "8.8", words[0], body),
          .block_size = kThreads};
}

Random seeded_by(std::string_view name) {
  u64 seed = 0;
  for (const char c : name) seed = seed * 131 + c;
  return Random(seed);
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace gpushim::cases
