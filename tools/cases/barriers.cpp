// An mbarrier is opaque, so these cases learn its state by counting the arrivals that end a phase.
#include "scenario.hpp"

namespace gpushim::cases {
namespace {

constexpr unsigned kExpected = 4;

// Arrives at the thread's own barrier until the phase ends, and counts in `counter`. No loop, so
// that nothing here is a blocking wait.
std::string finish_phase(std::string_view counter) {
  std::string text = fmt::format("mov.u32 {}, 0; setp.ne.u32 %flag, %thread, %thread;\n", counter);
  for (unsigned i = 0; i <= kExpected; ++i) {
    text += fmt::format(
        "@!%flag add.u32 {}, {}, 1;\n"
        "@!%flag mbarrier.arrive.shared.b64 %wide, [%own];\n"
        "@!%flag mbarrier.test_wait.shared.b64 %flag, [%own], %wide;\n",
        counter, counter);
  }
  return text;
}

// Each thread has a barrier at the start of its memory, which ends as zeros.
Scenario own_barrier(std::string name, std::string_view target, std::string_view text,
                     const std::function<void(Thread&)>& model) {
  return {std::move(name), std::string(target),
          fmt::format("mbarrier.init.shared.b64 [%own], {};\n"
                      "{}\n"
                      "mbarrier.inval.shared.b64 [%own]; st.shared.u64 [%own], 0;",
                      kExpected, text),
          each_thread([model](Thread& thread) {
            model(thread);
            thread.memory.write(0, 64, 0);
          }),
          true};
}

Scenario init(const Opcode& opcode) {
  Scenario scenario = own_barrier(
      opcode.text(), "80",
      fmt::format("@%p0 mbarrier.inval.shared.b64 [%own]; @%p0 {} [{}], %r2;\n{}{}", opcode.text(),
                  own_address(opcode), finish_phase("%r0"), finish_phase("%r1")),
      [](Thread& t) { t.r[0] = t.r[1] = t.p[0] ? t.r[2] : kExpected; });
  scenario.prepare = each_thread([](Thread& thread) { thread.r[2] = 1 + thread.r[2] % 3; });
  return scenario;
}

Scenario arrival(std::string_view target, const Opcode& opcode, bool counted, bool sink) {
  const bool drops = opcode.has("arrive_drop"), reports = opcode.has("noComplete");
  const auto test = [&](std::string_view result) {
    return sink ? ""
                : fmt::format("@%p0 mbarrier.test_wait.shared.b64 {}, [%own], state;\n", result);
  };
  // The state goes into the register that held the address.
  const std::string text = fmt::format(
      ".reg .b64 state; mov.u64 state, {};\n@%p0 {}{}, [state]{}{}{}{}{}{}",
      opcode.has("shared") ? "%own" : "%generic", opcode.text(), sink ? " _" : " state",
      counted ? ", %r2;\n" : ";\n", reports ? "@%p0 mbarrier.pending_count.b64 %r3, state;\n" : "",
      test("%p1"), finish_phase("%r0"), test("%p2"), finish_phase("%r1"));
  Scenario scenario =
      own_barrier(fmt::format("{}{}{}", opcode.text(), counted ? " with a count" : "",
                              sink ? " into the sink" : ""),
                  target, text, [=](Thread& thread) {
                    const unsigned arrived = !thread.p[0] ? 0 : counted ? thread.r[2] : 1;
                    thread.r[0] = kExpected - arrived;
                    thread.r[1] = kExpected - (drops ? arrived : 0);
                    if (thread.p[0] && !sink) thread.p = {1, 0, 1, thread.p[3]};
                    if (thread.p[0] && reports) thread.r[3] = kExpected;
                  });
  scenario.prepare = each_thread([](Thread& thread) { thread.r[2] = 1 + thread.r[2] % 3; });
  return scenario;
}

// An arrival whose count is all that is pending ends the phase, and leaves the next one whole.
Scenario completing_count() {
  return own_barrier("mbarrier.arrive with a count that ends the phase", "90",
                     fmt::format("mbarrier.arrive.shared.b64 %wide, [%own], {};\n"
                                 "mbarrier.test_wait.shared.b64 %p0, [%own], %wide;\n"
                                 "{}",
                                 kExpected, finish_phase("%r0")),
                     [](Thread& thread) {
                       thread.p[0] = 1;
                       thread.r[0] = kExpected;
                     });
}

Scenario parity() {
  const auto test = [](int result, std::string_view phase) {
    return fmt::format("mbarrier.test_wait.parity.b64 %p{}, [%generic], {};\n", result, phase);
  };
  return own_barrier(
      "mbarrier.test_wait.parity.b64", "80",
      fmt::format("{}{}{}mov.u32 %word, 1;\n{}{}{}", test(0, "0"), finish_phase("%r0"),
                  test(1, "0"), test(2, "%word"), finish_phase("%r0"), test(3, "1")),
      [](Thread& thread) {
        thread.p = {0, 1, 0, 1};
        thread.r[0] = kExpected;
      });
}

Scenario copy_arrival(const Opcode& opcode) {
  return own_barrier(opcode.text(), "80",
                     fmt::format("cp.async.ca.shared.global [%own+16], [%source], 8;\n"
                                 "@%p0 {} [{}];\n"
                                 "cp.async.wait_all; bar.sync 0;\n"
                                 "{}",
                                 opcode.text(), own_address(opcode), finish_phase("%r0")),
                     [counts = opcode.has("noinc")](Thread& thread) {
                       thread.r[0] = kExpected - (counts && thread.p[0]);
                       thread.memory.write(16, 64, thread.source.read(0, 64));
                     });
}

// For three phases, each thread writes a word, meets the others at one barrier, and reads the word
// of a thread in another warp. Unless `blocking`, the block meets first and one test must succeed.
Scenario exchange(std::string_view target, const Opcode& wait, bool blocking,
                  std::string_view time_limit = "") {
  constexpr unsigned kDistance = 37;
  std::string text = fmt::format(
      "setp.eq.u32 %p1, %thread, 0; @%p1 mbarrier.init.shared.b64 [tile], {}; bar.sync 0;\n"
      ".reg .b64 partner; add.u32 %word, %thread, {}; rem.u32 %word, %word, {};\n"
      "mad.wide.u32 partner, %word, {}, %base;\n",
      kThreads, kDistance, kThreads, sizeof(Thread));
  for (int phase = 0; phase < 3; ++phase) {
    text += fmt::format(
        "st.shared.u32 [%own+{}], %r{};\n"
        "mbarrier.arrive.shared.b64 %wide, [tile];\n"
        "{}{} %p0, [tile], {}{};\n"
        "{}@%p0 ld.shared.u32 %r{}, [partner+{}];\n",
        8 + 4 * phase, phase, blocking ? fmt::format("wait{}: ", phase) : "bar.sync 0; ",
        wait.text(), wait.has("parity") ? fmt::to_string(phase % 2) : "%wide", time_limit,
        blocking ? fmt::format("@!%p0 bra wait{};\n", phase) : "bar.sync 0;\n", 4 + phase,
        8 + 4 * phase);
  }
  text += "bar.sync 0; @%p1 mbarrier.inval.shared.b64 [tile]; @%p1 st.shared.u64 [tile], 0;";
  Scenario scenario{
      fmt::format("{}{}{}", wait.text(), time_limit, blocking ? " in a loop" : " once"),
      std::string(target), text};
  scenario.shared = true;
  // With a parity the lanes of a warp leave the loop together. Each has its own token.
  scenario.lowest_sm = blocking && !wait.has("parity") ? 70 : 50;
  scenario.model = [](Block& block) {
    for (unsigned t = 0; t < kThreads; ++t) {
      for (int phase = 0; phase < 3; ++phase) {
        block[t].memory.write(8 + 4 * phase, 32, block[t].r[phase]);
        block[t].r[4 + phase] = block[(t + kDistance) % kThreads].r[phase];
      }
      block[t].p[0] = 1;
      block[t].p[1] = t == 0;
    }
    block[0].memory.write(0, 64, 0);
  };
  return scenario;
}

}  // namespace

Recipes barriers() {
  Recipes recipes;
  const auto add = [&](const Scenario& scenario) { recipes.push_back(recipe_of(scenario)); };
  for_each_form({{"80", "mbarrier.init<|.shared|.shared::cta>.b64"}},
                [&](auto, const Opcode& opcode) { add(init(opcode)); });
  for_each_form(
      {{"80", "mbarrier.<arrive|arrive_drop><|.release.cta><|.shared>.b64"},
       {"90", "mbarrier.<arrive|arrive_drop>.<relaxed.cta|release.cluster><|.shared>.b64"}},
      [&](auto target, const Opcode& opcode) {
        add(arrival(target, opcode, false, opcode.has("cta")));
        add(arrival("90", opcode, true, opcode.has("cluster")));
      });
  for_each_form(
      {{"80", "mbarrier.<arrive|arrive_drop>.noComplete.shared.b64"}},
      [&](auto target, const Opcode& opcode) { add(arrival(target, opcode, true, false)); });
  for_each_form({{"80", "cp.async.mbarrier.arrive<|.noinc><|.shared>.b64"}},
                [&](auto, const Opcode& opcode) { add(copy_arrival(opcode)); });
  for_each_form({{"80", "mbarrier.test_wait<|.acquire.cta|.parity>.shared.b64"},
                 {"90", "mbarrier.test_wait.relaxed.cluster.shared.b64"}},
                [&](auto target, const Opcode& wait) {
                  add(exchange(target, wait, false));
                  // A relaxed wait does not order the reads that follow it.
                  if (!wait.has("relaxed")) add(exchange(target, wait, true));
                });
  for_each_form(
      {{"90", "mbarrier.try_wait<.shared|.acquire.cluster.shared|.parity.shared::cta>.b64"}},
      [&](auto target, const Opcode& wait) {
        add(exchange(target, wait, true));
        add(exchange(target, wait, true, ", 1000"));
      });
  add(completing_count());
  add(parity());
  return recipes;
}

}  // namespace gpushim::cases
