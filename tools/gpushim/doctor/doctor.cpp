#include "doctor/doctor.hpp"

#include <algorithm>

#include "common/output.hpp"
#include "common/status.hpp"
#include "common/terminal.hpp"
#include "doctor/checkup.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

constexpr std::size_t kLabelWidth = 11;

const char* origin_name(plan::Origin origin) {
  return origin == plan::Origin::kGiven         ? "GPUSHIM_LIBRARIES"
         : origin == plan::Origin::kEnvironment ? "environment"
                                                : "system";
}

bool is_tritons(const Checkup& checkup, const plan::Compiler& compiler) {
  return std::ranges::count(checkup.triton, compiler.path, &plan::Compiler::path) > 0;
}

template <typename Things, typename Words>
void print_list(const char* label, const Things& things, Words words) {
  if (things.empty()) print_labelled(label, Colour::kBold, "none", kLabelWidth);
  for (const auto& thing : things)
    print_labelled(std::exchange(label, ""), Colour::kBold, words(thing), kLabelWidth);
}

void print_facts(const Checkup& checkup) {
  const auto print = [](const char* label, const std::string& text) {
    print_labelled(label, Colour::kBold, text.empty() ? "none" : text, kLabelWidth);
  };
  print_list("GPUs", checkup.best_driver().devices, [](const real::Device& gpu) {
    return cat(gpu.ordinal, ": ", gpu.name, " (sm_", gpu.sm, ')');
  });
  print("Module", checkup.kernel.module);
  print_list("Driver", checkup.drivers, [&](const Driver& driver) {
    return cat(&driver == checkup.drivers.data() ? "" : "also ", driver_in_words(driver),
               driver.cuda ? ", reads PTX up to " + plan::max_ptx(*driver.cuda).text() : "");
  });
  print("Python", checkup.python);
  print_list("Compilers", checkup.compilers, [&](const plan::Compiler& compiler) {
    return cat(compiler.path, " (", compiler.build,
               is_tritons(checkup, compiler) ? ", Triton's)" : ")");
  });
  print_list("Libraries", checkup.libraries, [](const Library& library) {
    return cat(plan::library_words(library.file), library.names.empty() ? "" : " *");
  });
  if (std::ranges::any_of(checkup.libraries, [](const Library& one) { return !one.names.empty(); }))
    print("", "* The loader finds this one by its name.");
  print("Preload", checkup.preload ? "works: " + *checkup.preload : "fails");
}

void print_complaints(const std::vector<Complaint>& complaints) {
  std::printf("\n%s\n", painted("What to do", Colour::kBold).c_str());
  for (const auto& [diagnosis, certain, remedy] : complaints) {
    print_labelled(certain ? "Problem" : "Risk", certain ? Colour::kRed : Colour::kYellow,
                   diagnosis.message, kLabelWidth);
    print_wrapped(diagnosis.advice, kLabelWidth);
    if (!remedy.empty()) print_wrapped("Until then, " + remedy, kLabelWidth);
  }
  if (std::ranges::none_of(complaints, &Complaint::certain))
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

Json json_of(const Checkup& checkup, const std::vector<Complaint>& complaints) {
  return {
      {"gpus", list_of(checkup.best_driver().devices,
                       [](const real::Device& gpu) -> Json {
                         return {{"ordinal", gpu.ordinal}, {"name", gpu.name}, {"sm", gpu.sm}};
                       })},
      {"kernel_module", checkup.kernel.module},
      {"drivers", list_of(checkup.drivers, [](const Driver& driver) { return json_of(driver); })},
      {"python", checkup.python},
      {"compilers", list_of(checkup.compilers,
                            [&](const plan::Compiler& one) -> Json {
                              return {{"path", one.path},
                                      {"version", one.build},
                                      {"triton", is_tritons(checkup, one)}};
                            })},
      {"libraries", list_of(checkup.libraries,
                            [](const Library& one) -> Json {
                              return {{"name", one.file.stem},
                                      {"path", one.file.path},
                                      {"major", one.file.major},
                                      {"version", plan::release_text(one.file.release)},
                                      {"origin", origin_name(one.file.origin)},
                                      {"loader_names", one.names}};
                            })},
      {"preload", static_cast<bool>(checkup.preload)},
      {"problems", list_of(complaints, [](const Complaint& one) -> Json {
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
  const Checkup checkup = examine(options.python, options.root);
  if (!options.python.empty() && checkup.python.empty())
    return give_up({options.python + " is not an interpreter that can be run"});
  const auto complaints = complaints_of(checkup);
  if (options.json) {
    print_json(json_of(checkup, complaints));
  } else {
    print_facts(checkup);
    print_complaints(complaints);
  }
  return std::ranges::any_of(complaints, &Complaint::certain) ? kFailed : kFine;
}

}  // namespace gpushim::command
