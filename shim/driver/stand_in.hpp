#pragma once

#include <deque>
#include <map>
#include <memory>

#include "driver/loader.hpp"
#include "driver/treatment.hpp"
#include "driver/verdict.hpp"

namespace gpushim::driver {

// The repaired code that serves for one module or library on one kind of GPU. It is loaded whole,
// or else a part at a time, when the program first asks for a name in that part.
// Its owner's lock guards it.
class StandIn {
 public:
  // Why there is none: a reason, and the kernels that were refused by name.
  struct Refusal {
    std::string reason;
    Treatments kernels;
  };

  // `status` is the driver's error for the original. `source` and `loader` must outlive the result.
  static Result<std::unique_ptr<StandIn>, Refusal> make(const Source& source, Verdict verdict,
                                                        const Loader& loader, int status);
  // One with no code, so that the module loads and packs can serve its kernels.
  static Result<std::unique_ptr<StandIn>> make_hollow(const Source& source, Verdict verdict,
                                                      const Loader& loader, int status,
                                                      Refusal refusal);

  const Verdict& verdict() const { return verdict_; }
  int status() const { return status_; }
  trace::Subject subject() const { return subject_of(source_, verdict_); }
  bool is_whole() const { return contents_ == nullptr; }
  bool is_hollow() const { return hollow_.has_value(); }
  // How the whole was made; for parts, the plan's methods.
  const std::vector<plan::Method>& methods() const { return methods_; }

  // A real handle that stands for all of it: the whole, or else an empty module.
  void* anchor() const { return anchor_; }

  struct Holder {
    void* handle = nullptr;
    std::string detail;  // how it was made, if it was made just now
    plan::Method method;
  };
  // The module or library that has this kernel or variable; the anchor if the original has none.
  Result<Holder> holder_of(const std::string& name);
  Treatment treatment(const std::string& kernel) const;
  // That of a kernel which is left out for this reason.
  Treatment refusal(std::string reason) const;
  // Of one that is loaded in parts.
  const std::vector<std::string>& kernels() const { return contents_->kernels; }
  // A holder in which the kernel only traps.
  Result<void*> trap_for(const std::string& kernel);

  void unload_all_but(const void* kept);

  trace::EventId failure = 0;

 private:
  StandIn(const Source& source, Verdict verdict, const Loader& loader, int status);
  std::optional<Error> start();
  std::optional<Error> load_whole();
  std::optional<Error> load_objects();
  std::optional<Error> start_in_parts(bool prove);
  std::optional<Error> load_empty_anchor();
  Result<Holder> load_part(std::size_t part);
  Result<void*> load(const void* image, const std::string& kernel);
  repair::Attempt loading_into(void*& handle);
  void adopt(const repair::Candidate& candidate, const plan::Plan& plan);

  const Source& source_;
  Verdict verdict_;
  const Loader& loader_;
  int status_;
  std::vector<plan::Method> methods_;
  std::unique_ptr<repair::Translator> translator_;
  const repair::Contents* contents_ = nullptr;
  void* anchor_ = nullptr;
  std::map<std::size_t, Result<void*>> parts_;
  std::map<std::string, void*> traps_;
  std::vector<void*> loaded_;
  std::optional<std::string> hollow_;  // why the ladder gave it no code; may be empty
  Treatments treatments_;
  // The driver reads the objects of an -rdc library when it links them, which may be much later.
  std::deque<std::string> objects_;
  std::vector<const void*> object_list_;
  image::Wrapper wrapper_;
};

}  // namespace gpushim::driver
