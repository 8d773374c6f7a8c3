#include "base/text.hpp"
#include "plan/methods/method.hpp"
#include "ptx/header.hpp"

// The PTX under a .version that the driver reads. Most PTX uses nothing that is as new as its
// header.
namespace gpushim::plan {

extern constinit const MethodRow kLowerVersionRow{
    .name = method::kLowerVersion,
    .is_needed =
        [](const Plan& plan, const image::Container&, const Machine& machine) {
          return plan.image->kind == image::Kind::kPtx && !needs_rewriting(plan, machine.sm) &&
                 (too_new(*plan.image, machine.driver) || plan.cause == cause::kDriverTooOld);
        },
    .make = [](const Plan& plan, Translator& translator,
               Selection selection) -> std::optional<Result<Translation>> {
      if (!plan.uses(method::kLowerVersion) || selection.part) return std::nullopt;
      const image::Image& image = translator.image;
      const auto text = image::unpack(image);
      const auto header = text ? ptx::read_header(*text) : text.error();
      if (!header) return header.error();
      const Version version = std::min(header->version, max_ptx(translator.target.driver));
      return Translation{
          {image, image.kind, image.arch, version, ptx::with_version(*text, *header, version)}};
    },
    .describe =
        [](const image::Image& image, const Machine& machine) {
          return fmt::format("PTX {} to {}", image.ptx_version.text(),
                             std::min(image.ptx_version, max_ptx(machine.driver)).text());
        }};

}  // namespace gpushim::plan
