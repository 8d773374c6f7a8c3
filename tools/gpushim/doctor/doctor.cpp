#include "doctor/doctor.hpp"

#include <algorithm>

#include "common/output.hpp"
#include "common/status.hpp"
#include "common/terminal.hpp"
#include "doctor/facts.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

constexpr std::size_t kLabelWidth = 11;

const char* origin_name(plan::Origin origin) {
  return origin == plan::Origin::kGiven         ? "GPUSHIM_LIBRARIES"
         : origin == plan::Origin::kEnvironment ? "environment"
                                                : "system";
}

bool is_tritons(const MachineFacts& facts, const plan::Compiler& compiler) {
  return std::ranges::count(facts.triton, compiler.path, &plan::Compiler::path) > 0;
}

template <typename Things, typename Words>
void print_list(const char* label, const Things& things, Words words) {
  if (things.empty()) print_labelled(label, Colour::kBold, "none", kLabelWidth);
  for (const auto& thing : things)
    print_labelled(std::exchange(label, ""), Colour::kBold, words(thing), kLabelWidth);
}

void print_facts(const MachineFacts& facts) {
  const auto print = [](const char* label, const std::string& text) {
    print_labelled(label, Colour::kBold, text.empty() ? "none" : text, kLabelWidth);
  };
  print_list("GPUs", facts.best_driver().devices, [](const real::Device& gpu) {
    return fmt::format("{}: {} (sm_{})", gpu.ordinal, gpu.name, gpu.sm);
  });
  print("Module", facts.kernel.module);
  print_list("Driver", facts.drivers, [&](const Driver& driver) {
    return fmt::format(
        "{}{}{}", &driver == facts.drivers.data() ? "" : "also ", driver_in_words(driver),
        driver.cuda ? ", reads PTX up to " + plan::max_ptx(*driver.cuda).text() : "");
  });
  print("Python", facts.python);
  print_list("Compilers", facts.compilers, [&](const plan::Compiler& compiler) {
    return fmt::format("{} ({}{}", compiler.path, compiler.build,
                       is_tritons(facts, compiler) ? ", Triton's)" : ")");
  });
  print_list("Libraries", facts.libraries, [](const Library& library) {
    return fmt::format("{}{}", plan::library_words(library.file),
                       library.names.empty() ? "" : " *");
  });
  if (std::ranges::any_of(facts.libraries, [](const Library& one) { return !one.names.empty(); }))
    print("", "* The loader finds this one by its name.");
  print("Preload", facts.preload ? "works: " + *facts.preload : "fails");
}

void print_problems(const std::vector<MachineProblem>& problems) {
  std::printf("\n%s\n", painted("What to do", Colour::kBold).c_str());
  for (const auto& [diagnosis, certain, remedy] : problems) {
    print_labelled(certain ? "Problem" : "Risk", certain ? Colour::kRed : Colour::kYellow,
                   diagnosis.message, kLabelWidth);
    print_wrapped(diagnosis.advice, kLabelWidth);
    if (!remedy.empty()) print_wrapped("Until then, " + remedy, kLabelWidth);
  }
  if (std::ranges::none_of(problems, &MachineProblem::certain))
    print_wrapped(
        "Nothing on this machine is broken. To see whether a program fits it: `gpushim inspect "
        "PATH`");
}

Json json_of(const Driver& driver) {
  Json object = {{"path", driver.path},          {"build", driver.build()},
                 {"compat", driver.is_compat()}, {"works", driver.works()},
                 {"status", driver.status},      {"error", driver.error}};
  if (driver.cuda)
    object.update(
        {{"version", driver.cuda->text()}, {"max_ptx", plan::max_ptx(*driver.cuda).text()}});
  return object;
}

template <typename Things, typename Convert>
Json list_of(const Things& things, Convert convert) {
  Json list = Json::array();
  for (const auto& thing : things) list.push_back(convert(thing));
  return list;
}

Json json_of(const MachineFacts& facts, const std::vector<MachineProblem>& problems) {
  return {{"gpus", list_of(facts.best_driver().devices,
                           [](const real::Device& gpu) -> Json {
                             return {{"ordinal", gpu.ordinal}, {"name", gpu.name}, {"sm", gpu.sm}};
                           })},
          {"kernel_module", facts.kernel.module},
          {"drivers", list_of(facts.drivers, [](const Driver& driver) { return json_of(driver); })},
          {"python", facts.python},
          {"compilers", list_of(facts.compilers,
                                [&](const plan::Compiler& one) -> Json {
                                  return {{"path", one.path},
                                          {"version", one.build},
                                          {"triton", is_tritons(facts, one)}};
                                })},
          {"libraries", list_of(facts.libraries,
                                [](const Library& one) -> Json {
                                  return {{"name", one.file.stem},
                                          {"path", one.file.path},
                                          {"major", one.file.major},
                                          {"version", plan::release_text(one.file.release)},
                                          {"origin", origin_name(one.file.origin)},
                                          {"loader_names", one.names}};
                                })},
          {"preload", static_cast<bool>(facts.preload)},
          {"problems", list_of(problems, [](const MachineProblem& one) -> Json {
             return {{"cause", one.diagnosis.cause},
                     {"message", one.diagnosis.message},
                     {"advice", one.diagnosis.advice},
                     {"certain", one.certain},
                     {"remedy", one.remedy}};
           })}};
}

}  // namespace

int doctor(const DoctorOptions& options) {
  if (options.preload_probe) return answer_preload_probe();
  const MachineFacts facts = gather_facts(options.python, options.root);
  if (!options.python.empty() && facts.python.empty())
    return give_up({options.python + " is not an interpreter that can be run"});
  const auto problems = problems_of(facts);
  if (options.json) {
    print_json(json_of(facts, problems));
  } else {
    print_facts(facts);
    print_problems(problems);
  }
  return std::ranges::any_of(problems, &MachineProblem::certain) ? kFailed : kFine;
}

}  // namespace gpushim::command
