// Loads, stores, copies, and the hints and fences that must leave everything as it is.
#include <algorithm>
#include <numeric>

#include "scenario.hpp"

namespace gpushim::cases {
namespace {

constexpr std::string_view kPolicy = "createpolicy.fractional.L2::evict_last.b64 %wide, 1.0;\n";

// One access under each value of a guard, at two offsets. Where the sink is allowed, the second
// access leaves an element out.
Scenario load_or_store(Scenario scenario, const Opcode& opcode) {
  const bool load = opcode.name() == "ld", hinted = opcode.has("L2::cache_hint");
  const int bits = Type::named(opcode.from_end(0)).bits;
  std::vector<int> all(opcode.vector_size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<int> reversed(all.rbegin(), all.rend());
  if (bits * all.size() == 256) reversed[2] = -1;
  const bool read_only = opcode.has("nc");
  const std::string base = read_only ? "%source" : own_address(opcode);

  const auto access = [&](std::string_view guard, const std::vector<int>& registers, int offset) {
    const std::string address = fmt::format("[{}+{}]", base, offset);
    const std::string values = register_names(bits, registers);
    return fmt::format("{}{} {}, {}{}", guard, opcode.text(), load ? values : address,
                       load ? address : values, hinted ? ", %wide;\n" : ";\n");
  };
  scenario.text = fmt::format("{}{}{}", hinted ? kPolicy : "", access("@%p0 ", all, 0),
                              access("@!%p1 ", reversed, 32));
  scenario.model = each_thread([=](Thread& thread) {
    const auto apply = [&](const std::vector<int>& registers, int offset) {
      const Slot& from = read_only ? thread.source : thread.memory;
      for (const int index : registers) {
        if (index >= 0 && load) thread.set(bits, index, from.read(offset, bits));
        if (index >= 0 && !load) thread.memory.write(offset, bits, thread.get(bits, index));
        offset += bits / 8;
      }
    };
    if (thread.p[0]) apply(all, 0);
    if (!thread.p[1]) apply(reversed, 32);
  });
  return scenario;
}

// `size` is the operand after the copy's size: a number, a register, a predicate or nothing.
Scenario async_copy(const Opcode& opcode, int bytes, const std::string& size) {
  const bool hinted = opcode.has("L2::cache_hint");
  const std::string operands = fmt::format("{}{}{}", bytes, size.empty() ? "" : ", ", size);
  Scenario scenario{fmt::format("{} {}", opcode.text(), operands), "80"};
  scenario.shared = true;
  scenario.text = fmt::format(
      "{}@%p0 {} [{}+32], [%source+16], {}{}{}", hinted ? kPolicy : "", opcode.text(),
      own_address(opcode), operands, hinted ? ", %wide;\n" : ";\n",
      bytes == 8 ? "cp.async.wait_all;"
                 : "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;");
  scenario.prepare = [=](Block& block) {
    for (unsigned t = 0; t < kThreads; ++t) {
      block[t].r[0] = t % (bytes + 1);
      block[t].p[0] = t < 40 || block[t].p[0];
    }
  };
  scenario.model = each_thread([=](Thread& thread) {
    if (!thread.p[0]) return;
    int copied = parse_number<int>(size).value_or(bytes);
    if (size == "%r0") copied = thread.r[0];
    if (size == "%p1" && thread.p[1]) copied = 0;
    if (size == "!%p1" && !thread.p[1]) copied = 0;
    std::fill_n(&thread.memory.bytes[32], bytes, 0);
    std::copy_n(&thread.source.bytes[16], copied, &thread.memory.bytes[32]);
  });
  return scenario;
}

// Libraries pass any pointer when there is nothing to copy, so the source must not be read then.
Scenario copy_of_nothing() {
  return {"cp.async of no bytes from a null pointer", "80",
          "mov.u64 %wide, 0; mov.u32 %word, 0; setp.eq.u32 %flag, %word, 0;\n"
          "cp.async.cg.shared.global [%own32], [%wide], 16, %word;\n"
          "cp.async.ca.shared.global [%own32+16], [%wide], 8, %flag; cp.async.wait_all;",
          each_thread([](Thread& thread) { std::fill_n(thread.memory.bytes.begin(), 24, 0); }),
          true};
}

Scenario bulk_store(const Opcode& opcode) {
  const std::string start = fmt::format("{} [{}", opcode.text(), own_address(opcode));
  return {opcode.text(),
          "100",
          fmt::format("@%p0 {}+8], %d0, 0;\n@!%p1 {}+48], 16, 0;", start, start),
          each_thread([](Thread& thread) {
            if (thread.p[0]) std::fill_n(&thread.memory.bytes[8], thread.d[0], 0);
            if (!thread.p[1]) std::fill_n(&thread.memory.bytes[48], 16, 0);
          }),
          true,
          each_thread([](Thread& thread) { thread.d[0] = thread.d[0] % 6 * 8; })};
}

std::vector<Scenario> wide_registers() {
  return {
      {"ld.global.v4.u64 into its address register", "100",
       "add.u64 %d0, %own, 64; ld.global.v4.u64 {%d0,%d1,%d2,%d3}, [%d0+-32];",
       each_thread([](Thread& thread) {
         for (int i = 0; i < 4; ++i) thread.d[i] = thread.memory.read(32 + 8 * i, 64);
       })},
      {"ld.global.b128 and st.global.b128", "70",
       ".reg .b128 x, y; mov.b128 x, {%d0,%d1}; @%p0 ld.global.b128 x, [%own+16]; mov.b128 y, x;\n"
       "mov.b128 {%d2,%d3}, y; mov.b128 x, {%d3,%d2}; @!%p1 st.global.b128 [%own+32], x;",
       each_thread([](Thread& thread) {
         for (int i = 0; i < 2; ++i) {
           thread.d[2 + i] = thread.p[0] ? thread.memory.read(16 + 8 * i, 64) : thread.d[i];
           if (!thread.p[1]) thread.memory.write(40 - 8 * i, 64, thread.d[2 + i]);
         }
       })},
      {"ldu.global.b128", "70",
       ".reg .b128 x; add.u64 %wide, %in, 16; ldu.global.b128 x, [%wide]; mov.b128 {%d0,%d1}, x;",
       [](Block& block) {
         for (Thread& thread : block) {
           for (int i = 0; i < 2; ++i) thread.d[i] = block[0].memory.read(16 + 8 * i, 64);
         }
       }},
      {"mov.b128 of four words", "70",
       ".reg .b128 x; mov.b128 x, {%r0,%r1,%r2,%r3}; @%p0 mov.b128 {%r3,%r2,%r1,%r0}, x;\n"
       "mov.b128 {%d0,%d1}, x;",
       each_thread([](Thread& thread) {
         for (int i = 0; i < 2; ++i) thread.d[i] = u64{thread.r[2 * i + 1]} << 32 | thread.r[2 * i];
         if (thread.p[0]) std::reverse(thread.r.begin(), thread.r.begin() + 4);
       })},
  };
}

std::vector<Scenario> addresses() {
  const Change loads_first_word = each_thread([](Thread& t) { t.r[0] = t.memory.read(0, 32); });
  std::vector<Scenario> all;
  for_each_form({{"50", "shared::cta"}, {"90", "shared::cluster"}}, [&](auto target, auto& space) {
    all.push_back({"cvta and isspacep on ." + space.text(), std::string(target),
                   replaced("cvta.to.SPACE.u64 %wide, %generic; cvta.SPACE.u64 %wide, %wide;\n"
                            "ld.u32 %r0, [%wide]; isspacep.SPACE %p0, %wide;\n"
                            "cvta.global.u64 %wide, %source; isspacep.SPACE %p1, %wide;",
                            "SPACE", space.text()),
                   [=](Block& block) {
                     loads_first_word(block);
                     for (Thread& thread : block) thread.p = {1, 0, thread.p[2], thread.p[3]};
                   },
                   true});
  });
  all.push_back({"ld.volatile.local and st.volatile.local", "75 9.1",
                 ".local .b32 word; st.volatile.local.u32 [word], %r0;\n"
                 "@%p0 ld.volatile.local.u32 %r1, [word];",
                 each_thread([](Thread& t) { t.r[1] = t.r[t.p[0] ? 0 : 1]; })});
  // Each finds the thread's memory through the kernel's second parameter.
  const std::string through =
      "\nadd.u64 %wide, %wide, %own; sub.u64 %wide, %wide, %base;\n"
      "ld.u32 %r0, [%wide];";
  for (const std::string& cvta : spellings("cvta.param<|::entry>.u64")) {
    all.push_back({cvta, "70",
                   fmt::format("mov.u64 %wide, out; {} %wide, %wide; ld.u64 %wide, [%wide];{}",
                               cvta, through),
                   loads_first_word});
  }
  all.push_back({"ld.param::entry.u64", "50", "ld.param::entry.u64 %wide, [out];" + through,
                 loads_first_word});
  return all;
}

// Between a store and a load, plainly and under a guard.
Scenario without_effect(std::string_view target, const std::string& statement) {
  const bool guardable = !statement.starts_with('.') && !statement.starts_with("bar");
  return {statement,
          std::string(target),
          fmt::format("st.global.u32 [%own], %r0;\n{}{};\nld.global.u32 %r1, [%own];",
                      guardable ? fmt::format("@%p0 {};\n", statement) : "", statement),
          each_thread([](Thread& thread) {
            thread.memory.write(0, 32, thread.r[0]);
            thread.r[1] = thread.r[0];
          }),
          false,
          {},
          {},
          statement.ends_with("alias") ? 60 : 50};
}

}  // namespace

Recipes accesses() {
  Recipes recipes;
  const auto add = [&](const Scenario& scenario) { recipes.push_back(recipe_of(scenario)); };
  for_each_form(
      {
          {"100", "ld.global<|.nc><|.L1::no_allocate><|.L2::evict_first>.v8.f32"},
          {"100", "ld<|.volatile|.acquire.gpu>.global.v4.u64"},
          {"100", "st.global<.v8.b32|.L2::evict_last.v8.b32|.L2::cache_hint.v4.f64>"},
          {"70", "ld<|.weak|.relaxed.cta>.global.L1::evict_last.u32"},
          {"75", "ld<|.weak|.relaxed.cta>.global<|.L1::evict_last>.L2::<64B|128B>.u32"},
          {"80", "ld<|.weak|.relaxed.cta>.global<|.L1::evict_last>.L2::256B.u32"},
          {"70", "ld.weak.global.u32"},
          {"80", "ld.global<|.nc>.L2::cache_hint<|.L2::128B>.v2.u32"},
          {"70", "st<|.weak>.global.L1::<evict_first|no_allocate>.u32"},
          {"50", "<ld|st>.shared::cta.u32"},
          {"70", "ld.<relaxed|acquire>.<cta|gpu|sys><|.global|.shared>.u32"},
          {"90", "ld.<relaxed|acquire>.cluster<|.global|.shared>.u32"},
          {"70", "st.<relaxed|release>.<cta|gpu|sys><|.global|.shared>.v2.u32"},
          {"90", "st.<relaxed|release>.cluster<|.global|.shared>.v2.u32"},
          {"70", "<ld.mmio.relaxed.sys.global|st.mmio.relaxed.sys>.u32"},
      },
      [&](auto target, const Opcode& opcode) {
        for (const Scenario& s : in_each_space(target, opcode)) add(load_or_store(s, opcode));
      });
  for_each_form(
      {
          {"80", "createpolicy.fractional.L2::evict_last.b64 %wide, 1.0"},
          {"80", "createpolicy.range.L2::evict_first.b64 %wide, [%spare], 64, 128"},
          {"80", "<applypriority.global.L2::evict_normal|discard.global.L2> [%spare], 128"},
          {"80", "prefetch.global.L2::<evict_last|evict_normal> [%own]"},
          {"90", "prefetch.tensormap [%spare]"},
          {"90", "cp.async.bulk.prefetch.L2.global [%spare], 128"},
          {"90", "cp.async.bulk.<commit_group|wait_group 0|wait_group.read 1>"},
          {"90", "griddepcontrol.<wait|launch_dependents>"},
          {"70", "nanosleep.u32 <%thread|100>"},
          {"70", "fence<|.sc|.acq_rel>.<cta|gpu|sys>"},
          {"90", "fence<|.sc|.acq_rel>.cluster"},
          {"90", "fence.<acquire|release>.<cta|cluster|gpu|sys>"},
          {"90", "fence.mbarrier_init.release.cluster"},
          {"90", "fence.acquire.sync_restrict::shared::cluster.cluster"},
          {"90", "fence<|.proxy.async::generic>.release.sync_restrict::shared::cta.cluster"},
          {"90", "fence.proxy.async<|.global|.shared::cta>"},
          {"90", "fence.proxy.tensormap::generic.<release.gpu|acquire.gpu [%spare], 128>"},
          {"70", "fence.proxy.alias"},
          {"50", "<bar|barrier>.cta.sync 0"},
          {"50", ".pragma \"used_bytes_mask 0xf\""},
      },
      [&](auto target, const Opcode& statement) { add(without_effect(target, statement.text())); });

  for (const std::string& size : spellings("<|%r0|%p1|!%p1|0|3>")) {
    for (const std::string& opcode : spellings("cp.async.ca.shared<|::cta>.global")) {
      for (const int bytes : {4, 8, 16}) add(async_copy(Opcode(opcode), bytes, size));
    }
    for (const std::string& hint : spellings("<|.L2::128B|.L2::cache_hint>")) {
      add(async_copy(Opcode("cp.async.cg.shared.global" + hint), 16, size));
    }
  }
  add(copy_of_nothing());
  for (const std::string& opcode : spellings("st.bulk<|.shared::cta|.weak.shared::cta>")) {
    add(bulk_store(Opcode(opcode)));
  }
  std::ranges::for_each(wide_registers(), add);
  std::ranges::for_each(addresses(), add);
  return recipes;
}

}  // namespace gpushim::cases
