#pragma once

#include "capability/groups.hpp"
#include "modules/machine.hpp"

namespace gpushim::modules {

// Of the group's largest body of device code, and of the donors that could serve it.
inline plan::CapabilitySurvey survey_of(const capability::Group& group,
                                        const plan::Machine& machine) {
  const auto body = group.largest_body();
  plan::CapabilitySurvey survey(machine, trace::settings().repair,
                                skips_for(body ? body->path : ""));
  if (body) capability::add_device_code(body->path, body->form, survey);
  if ((body || !group.process_has_fat_binaries) && packs_named() &&
      !trace::turned_off(plan::method::kPack))
    pack_set().add_donors_to(survey);
  return survey;
}

// What the file would hear if it asked now.
inline int would_hear(const std::string& file, const real::Device& device) {
  return survey_of(capability::group_of(file), machine_for(device))
      .altered()
      .value_or(plan::Alteration{device.sm})
      .sm;
}

}  // namespace gpushim::modules
