#pragma once

#include <memory>

#include "plan/methods/lifter.hpp"

namespace gpushim::plan {

// One image on its way to one GPU and driver, through the cache: on a hit the image is neither
// unpacked nor parsed. The image's bytes must outlive it.
class Translator {
 public:
  // `options` are those that the program gave the driver with the image, as ptxas takes them.
  Translator(image::Image from, Target to, std::shared_ptr<Tools> with,
             std::vector<std::string> options = {});
  ~Translator();

  Result<const Contents*> contents();
  // PTX that a compiler of this CUDA release takes for the GPU; by default the driver's.
  Result<Translation> lower(Selection selection, std::optional<Version> cuda = std::nullopt);
  // The kernel gets its own instance of each variable that it uses. This is not cached.
  Result<Translation> lower_kernel(const std::string& name, ptx::Accesses accesses);
  Result<Translation> cached(const std::string& what, Selection selection, bool runs_program,
                             const std::function<Result<Translation>()>& make);

  const image::Image image;
  const Target target;
  const std::shared_ptr<Tools> tools;
  const std::vector<std::string> jit_options;
  Lifter lifter;  // for machine code

 private:
  struct Parsed;
  Result<const Parsed*> parsed();
  Result<Contents> contents_of_ptx();

  std::unique_ptr<Parsed> parsed_;
  std::optional<Contents> contents_;
};

}  // namespace gpushim::plan
