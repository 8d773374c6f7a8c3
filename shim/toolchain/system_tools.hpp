#pragma once

#include <memory>

#include "cache/cache.hpp"
#include "plan/methods/tools.hpp"
#include "trace/settings.hpp"

namespace gpushim::toolchain {

// Where translations are kept, and where to look first for a compiler.
struct Places {
  std::string cache = "off";
  std::vector<std::string> libraries;
  std::uint64_t cache_size = trace::kDefaultCacheSize;
  bool standby = false;  // for the shim alone: see standby.hpp
};

Places places_in(const trace::Settings& settings);

// The cache on disk, and this machine's ptxas and nvdisasm, for one image.
class SystemTools : public plan::Tools {
 public:
  explicit SystemTools(Places places)
      : folders_(std::move(places.libraries)),
        cache_(std::move(places.cache), places.cache_size),
        standby_(places.standby) {}
  ~SystemTools() override;

  bool has_cache() const override { return cache_.is_on(); }
  void find_or_make(const image::Image& image, const CacheRequest& request) override;
  std::optional<plan::Compiler> find_ptxas(plan::Target target, Version ptx) override;
  Result<std::string> assemble(const plan::Compiler& compiler, std::string_view ptx, Arch arch,
                               const std::vector<std::string>& options) override;
  Result<std::string> disassemble(std::string_view cubin, Arch arch,
                                  const std::string& symbols) override;
  Result<std::string> list_instructions(std::string_view code, Arch arch) override;
  std::string disassemblers() override;
  void keep_in_memory(std::shared_ptr<const void> value, std::uint64_t bytes) override;

  std::vector<cache::Digest> keys;  // of the cache entries that were found or made

 private:
  // The error is empty if there is none to ask.
  Result<std::string> ask_nvdisasm(const std::vector<std::string>& options, std::string_view input,
                                   Arch arch, std::string_view last_address = {});

  std::vector<std::string> folders_;
  cache::Cache cache_;
  bool standby_;
  std::string identity_;  // of the image, once it has been hashed
  std::string nvdisasm_;  // once one has read it
  std::weak_ptr<const void> kept_;
};

inline std::shared_ptr<SystemTools> tools_in(Places places) {
  return std::make_shared<SystemTools>(std::move(places));
}

}  // namespace gpushim::toolchain
