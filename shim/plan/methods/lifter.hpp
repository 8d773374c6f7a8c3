#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>

#include "plan/methods/tools.hpp"
#include "plan/methods/translation.hpp"

namespace gpushim::plan {

// The kernels of one cubin on their way to PTX for one GPU and driver: sass/ lifts them, and ptx/
// lowers the result. It knows nothing of the cache. `image` and `tools` must outlive it.
class Lifter {
 public:
  Lifter(const image::Image& image, ptx::Target target, Tools& tools)
      : image_(image), target_(target), tools_(tools) {}

  // These three fail for the code of NVIDIA's closed libraries.
  Result<Contents> contents();
  // By default, the whole module.
  Result<Translation> lift(std::optional<std::size_t> part);
  // The kernel gets its own instance of each variable that it uses.
  Result<Translation> lift_kernel(const std::string& name,
                                  ptx::Accesses accesses = ptx::Accesses::kNative);

  // These parts will all be asked for. Starting nvdisasm takes longer than lifting most kernels, so
  // one run then serves many.
  void expect(std::set<std::size_t> parts) { expected_ = std::move(parts); }

 private:
  struct Cubin;
  Result<std::shared_ptr<const Cubin>> cubin();
  std::vector<std::size_t> batch_for(const Cubin& cubin, std::size_t part);

  const image::Image& image_;
  const ptx::Target target_;
  Tools& tools_;
  std::weak_ptr<const Cubin> cubin_;  // `tools_` decides how long it stays in memory
  std::set<std::size_t> expected_;
  std::map<std::size_t, Translation> ahead_;
};

}  // namespace gpushim::plan
