#include "common/output.hpp"
#include "inspect/print.hpp"

namespace gpushim::command::inspection {
namespace {

Json verdict_json(std::optional<Verdict> verdict) {
  return verdict ? Json(verdict_name(*verdict)) : Json();
}

// One entry for each kind and number; `targets` tells sm_90 from sm_90a.
Json images_json(const Inventory& inventory) {
  Json images = Json::array();
  for (const auto& [key, tally] : inventory) {
    const auto& [kind, arch] = key;
    const std::string name(image::kind_name(kind));
    if (images.empty() || images.back()["kind"] != name || images.back()["sm"] != arch.sm)
      images.push_back({{"kind", name}, {"sm", arch.sm}, {"count", 0}});
    Json& entry = images.back();
    entry["count"] = entry["count"].get<std::size_t>() + tally.count;
    entry["targets"][arch.text()] = tally.count;
    if (kind == image::Kind::kPtx &&
        Version::parse(entry.value("ptx_version", "")) < tally.newest_ptx)
      entry["ptx_version"] = tally.newest_ptx.text();
  }
  return images;
}

Json machine_json(const NamedMachine& named) {
  return {{"gpu", named.gpu_name},
          {"sm", named.machine.sm == kGpuOfEachFile ? Json() : Json(named.machine.sm)},
          {"driver", named.machine.driver.text()},
          {"driver_assumed", named.driver_assumed}};
}

Json judgement_json(const Judgement& judgement, const NamedMachine& named) {
  Json object = machine_json(named);
  object["verdict"] = verdict_name(judgement.verdict);
  const plan::Diagnosis& diagnosis = judgement.diagnosis;
  if (!diagnosis.cause.empty()) {
    object["cause"] = diagnosis.cause;
    object["message"] = diagnosis.message;
    object["advice"] = diagnosis.advice;
  }
  if (!diagnosis.not_repaired.empty()) object["not_repaired"] = diagnosis.not_repaired;
  object["methods"] = judgement.methods;
  object["modules"] = {
      {"run", judgement.running}, {"repaired", judgement.repaired}, {"fail", judgement.failing}};
  object["kernels"] = judgement.kernels ? Json(*judgement.kernels) : Json();
  object["refused"] = Json::array();
  for (const ptx::Outcome& kernel : judgement.refused) object["refused"].push_back(json_of(kernel));
  object["emulated"] = judgement.emulated;
  object["notes"] = judgement.notes;
  return object;
}

Json file_json(const File& file, const Question& question) {
  Json object = {{"path", file.path},
                 {"verdict", verdict_json(file.worst())},
                 {"modules", file.modules},
                 {"embedded_modules", file.embedded_modules},
                 {"images", images_json(file.images)},
                 {"relocatable_images", images_json(file.relocatable_images)},
                 {"package", nullptr},
                 {"runtime", nullptr},
                 {"machines", Json::array()}};
  if (const auto& package = file.package) {
    object["package"] = {
        {"name", package->name}, {"version", package->version}, {"manager", package->manager}};
  }
  if (file.runtime.major != 0)
    object["runtime"] = {{"major", file.runtime.major}, {"static", file.runtime.is_static}};
  for (std::size_t i = 0; i < file.judgements.size(); ++i)
    object["machines"].push_back(judgement_json(file.judgements[i], question.machines[i]));
  return object;
}

}  // namespace

void print_as_json(const Survey& survey, const Question& question) {
  Json object = {{"verdict", verdict_json(survey.worst())},
                 {"machines", Json::array()},
                 {"files", Json::array()},
                 {"problems", Json::array()}};
  for (const NamedMachine& named : question.machines)
    object["machines"].push_back(machine_json(named));
  for (const File& file : survey.files) object["files"].push_back(file_json(file, question));
  for (const Unreadable& problem : survey.problems)
    object["problems"].push_back({{"path", problem.path}, {"cause", problem.cause}});
  print_json(object);
}

}  // namespace gpushim::command::inspection
