#pragma once

#include "repair/translator.hpp"

namespace gpushim::repair {

// The cubin of this GPU's sibling, relabelled. Kernels that the GPU cannot run stay in it, and are
// listed as refused. It takes an nvdisasm that reads the cubin, in or under `folders` by
// preference.
Result<Translation> relabel_sibling(const image::Image& image, int gpu,
                                    const std::vector<std::string>& folders);

}  // namespace gpushim::repair
