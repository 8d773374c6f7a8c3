#include "image/choice.hpp"

#include <tuple>

namespace gpushim::image {

const Image* choose(const Container& container, int gpu, Allowed allowed) {
  const auto rank = [](const Image& image) {
    return std::tuple(image.kind == Kind::kCubin, image.arch);
  };
  const Image* best = nullptr;
  for (const Image& image : container.images) {
    const bool fits =
        (image.kind == Kind::kCubin && allowed.cubin && image.arch.cubin_runs_on(gpu)) ||
        (image.kind == Kind::kPtx && allowed.ptx && image.arch.ptx_runs_on(gpu));
    if (fits && (best == nullptr || rank(image) > rank(*best))) best = &image;
  }
  return best;
}

}  // namespace gpushim::image
