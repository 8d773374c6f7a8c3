#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "image/fatbin.hpp"
#include "ptx/lower.hpp"
#include "repair/cache.hpp"
#include "trace/settings.hpp"

namespace gpushim::repair {

struct Target {
  int sm = 0;
  Version driver;  // the CUDA release that it reports

  friend auto operator<=>(const Target&, const Target&) = default;
};

// Where translations are kept, and where to look first for a compiler.
struct Places {
  std::string cache = "off";
  std::vector<std::string> libraries;
  std::uint64_t cache_size = trace::kDefaultCacheSize;
};

Places places_in(const trace::Settings& settings);

// A module's independent parts, by the names in them.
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
  int source_sm = 0;  // of a relabelled cubin, the target of the PTX that it was compiled from
};

// How many of its kernels were refused.
std::size_t refusals_in(const Translation& translation);

// Which code to translate: one part, or else the whole module.
struct Selection {
  std::optional<std::size_t> part;
  bool relocatable = false;  // it will be linked to other code
};

// Turns one image into code for one GPU and driver, through the cache: on a hit the image is
// neither unpacked nor parsed. The image's bytes must outlive it.
class Translator {
 public:
  // `jit_options` are those that the program gave the driver with the image, as ptxas takes them.
  Translator(const image::Image& image, Target target, Places places,
             std::vector<std::string> jit_options = {});
  ~Translator();

  Result<const Contents*> contents();
  // PTX that the driver can compile for the GPU.
  Result<Translation> lower(Selection selection);
  // A cubin, from a compiler of the driver's major version that reads newer PTX than the driver.
  Result<Translation> compile(Selection selection);

  // A sibling's cubin, marked as this GPU's.
  Result<Translation> relabel();

  // The cache entries that its answers so far came from or went to.
  const std::vector<Digest>& keys() const { return keys_; }

 private:
  struct Parsed;
  Result<const Parsed*> parsed();
  Result<Contents> contents_of_ptx();
  // For a compiler or driver of this CUDA release.
  Result<Translation> lower_for(Version cuda, Selection selection);
  template <typename T, typename Make>
  Result<T> through_cache(const std::string& what, std::chrono::milliseconds patience, Make make);

  image::Image image_;
  Target target_;
  std::vector<std::string> libraries_;
  std::vector<std::string> jit_options_;
  Cache cache_;
  std::string identity_;  // of the image, once it has been hashed
  std::vector<Digest> keys_;
  std::unique_ptr<Parsed> parsed_;
  std::optional<Contents> contents_;
};

}  // namespace gpushim::repair
