#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "image/fatbin.hpp"
#include "ptx/lower.hpp"

namespace gpushim::repair {

struct Target {
  int sm = 0;
  Version driver;  // the CUDA release that it reports
};

// Where translations are kept, and where to look first for a compiler.
struct Places {
  std::string cache = "off";
  std::vector<std::string> libraries;
};

// A PTX module's independent parts, by the names in them.
struct Contents {
  std::size_t part_count = 0;
  std::vector<std::string> kernels;
  std::unordered_map<std::string, std::size_t> part_of;  // kernels and variables
  bool has_managed_variables = false;
};

struct Translation {
  image::Entry entry;
  std::vector<ptx::Outcome> kernels;
  std::string compiler;  // the one that made a cubin
  bool cached = false;
};

// Which code to translate: one part, or else the whole module.
struct Selection {
  std::optional<std::size_t> part;
  bool relocatable = false;  // it will be linked to other code
};

// Turns one PTX image into code for one GPU and driver. The image's bytes must outlive it.
class Translator {
 public:
  Translator(const image::Image& image, Target target, Places places);
  ~Translator();

  Result<const Contents*> contents();
  // PTX that the driver can compile for the GPU.
  Result<Translation> lower(Selection selection);
  // A cubin, from a compiler of the driver's major version that reads newer PTX than the driver.
  Result<Translation> compile(Selection selection);

 private:
  struct Parsed;
  Result<const Parsed*> parsed();

  image::Image image_;
  Target target_;
  Places places_;
  std::unique_ptr<Parsed> parsed_;
  std::optional<Contents> contents_;
};

}  // namespace gpushim::repair
