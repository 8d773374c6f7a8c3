#include "driver/stand_in.hpp"

#include <algorithm>

namespace gpushim::driver {
namespace {

// The name of some kernel that the candidate has, by which a library can be made to compile.
std::string a_kernel_in(const repair::Candidate& candidate) {
  for (const ptx::Outcome& kernel : candidate.translation.kernels) {
    if (!kernel.refusal) return kernel.name;
  }
  const std::size_t entry =
      candidate.rewritten ? std::string::npos : candidate.bytes.find(".entry ");
  if (entry == std::string::npos) return {};
  const std::string_view rest =
      trim(std::string_view(candidate.bytes).substr(entry + sizeof ".entry"));
  return std::string(rest.substr(0, rest.find_first_of(" \t\r\n(")));
}

bool all_left_out(const repair::Translation& translation) {
  return !translation.kernels.empty() && refusals_in(translation) == translation.kernels.size();
}

}  // namespace

StandIn::StandIn(const Source& source, Verdict verdict, const Loader& loader, int status)
    : source_(source),
      verdict_(std::move(verdict)),
      loader_(loader),
      status_(status),
      methods_(verdict_.whole().methods) {}

Result<std::unique_ptr<StandIn>, StandIn::Refusal> StandIn::make(const Source& source,
                                                                 Verdict verdict,
                                                                 const Loader& loader, int status) {
  std::unique_ptr<StandIn> made(new StandIn(source, std::move(verdict), loader, status));
  made->translator_ = std::make_unique<repair::Translator>(
      *made->verdict_.whole().image, made->verdict_.target(), places(), loader.options.for_ptxas());
  const auto error = made->start();
  if (made->is_whole()) made->translator_.reset();
  if (!error) return made;
  made->unload_all_but(nullptr);
  std::erase_if(made->treatments_, [](const auto& kernel) { return !kernel.second.left_out; });
  return Refusal{error->message, std::move(made->treatments_)};
}

Result<std::unique_ptr<StandIn>> StandIn::make_hollow(const Source& source, Verdict verdict,
                                                      const Loader& loader, int status,
                                                      Refusal refusal) {
  std::unique_ptr<StandIn> made(new StandIn(source, std::move(verdict), loader, status));
  made->hollow_ = std::move(refusal.reason);
  made->treatments_ = std::move(refusal.kernels);
  made->methods_.clear();
  if (const auto error = made->load_empty_anchor()) return *error;
  return made;
}

std::optional<Error> StandIn::start() {
  if (!verdict_.plan.objects.empty()) return load_objects();
  const auto in_several_parts = [&] {
    const auto contents = translator_->contents();
    return contents && (*contents)->part_count > 1;
  };
  if (repair::needs_rewriting(verdict_.whole(), verdict_.target())) {
    return in_several_parts() ? start_in_parts(false) : load_whole();
  }
  auto error = load_whole();
  // One kernel that the driver cannot compile need not take the others with it.
  const bool may_help =
      error && verdict_.whole().uses(plan::method::kLowerVersion) && in_several_parts();
  return may_help && !start_in_parts(true) ? std::nullopt : error;
}

Result<void*> StandIn::load(const void* image, const std::string& kernel) {
  const Loader::Loaded loaded = loader_.load(image, kernel, verdict_.device.sm);
  if (loaded.status == 0) return loaded_.emplace_back(loaded.handle);
  return refused_by_driver(loaded.status, loaded.log);
}

repair::Attempt StandIn::loading_into(void*& handle) {
  return [this, &handle](const repair::Candidate& candidate) -> std::optional<Error> {
    if (auto error = compiler_skipped(candidate, source_.file())) return error;
    const auto loaded = load(candidate.bytes.c_str(), a_kernel_in(candidate));
    if (!loaded) return loaded.error();
    handle = *loaded;
    return std::nullopt;
  };
}

void StandIn::adopt(const repair::Candidate& candidate, const plan::Plan& plan) {
  add_treatments(treatments_, candidate, plan, status_);
}

std::optional<Error> StandIn::load_whole() {
  const auto taken =
      repair::climb(verdict_.whole(), *translator_, verdict_.target(), {}, loading_into(anchor_));
  if (!taken) return taken.error();
  adopt(*taken, verdict_.whole());
  if (all_left_out(taken->translation)) return Error{"none of its kernels can run on this GPU"};
  methods_ = repair::methods_used(verdict_.whole(), *taken);
  return std::nullopt;
}

std::optional<Error> StandIn::load_objects() {
  for (std::size_t i = 0; i < verdict_.code.objects.size(); ++i) {
    const plan::Plan& plan = verdict_.plan.objects[i];
    if (plan.cause.empty()) {
      object_list_.push_back(verdict_.code.objects[i].bytes.text().data());
      continue;
    }
    repair::Translator translator(*plan.image, verdict_.target(), places(),
                                  loader_.options.for_ptxas());
    auto taken = repair::climb(plan, translator, verdict_.target(), {.relocatable = true},
                               [&](const repair::Candidate& candidate) {
                                 return compiler_skipped(candidate, source_.file());
                               });
    if (!taken) return taken.error();
    adopt(*taken, plan);
    object_list_.push_back(objects_.emplace_back(std::move(taken->bytes)).data());
  }
  object_list_.push_back(nullptr);
  // The driver passes over linked machine code for other GPUs, unless it cannot read it.
  const image::Container& main = verdict_.code.main;
  const bool readable = image::choose(main, verdict_.machine.sm) == nullptr &&
                        !verdict_.whole().uses(plan::method::kDecompress);
  wrapper_ = {.version = image::Wrapper::kLinkedVersion,
              .fatbin = readable ? main.bytes.text().data()
                                 : objects_.emplace_back(image::write_fatbin({})).data(),
              .objects = object_list_.data()};
  const auto loaded = load(&wrapper_, {});
  if (!loaded) return loaded.error();
  anchor_ = *loaded;
  return std::nullopt;
}

std::optional<Error> StandIn::start_in_parts(bool prove) {
  constexpr std::size_t kMostProofs = 8;
  contents_ = *translator_->contents();
  const auto works = [&](const std::string& kernel) {
    return holder_of(kernel) && !treatment(kernel).left_out;
  };
  const auto tried = std::span(kernels()).first(std::min(kernels().size(), kMostProofs));
  if (prove && std::ranges::none_of(tried, works)) return Error{};
  return load_empty_anchor();
}

std::optional<Error> StandIn::load_empty_anchor() {
  const auto empty = load(repair::empty_module(verdict_.target()).c_str(), {});
  if (!empty) return empty.error();
  anchor_ = *empty;
  return std::nullopt;
}

Result<StandIn::Holder> StandIn::load_part(std::size_t part) {
  Holder holder;
  const auto taken = repair::climb(verdict_.whole(), *translator_, verdict_.target(),
                                   {.part = part}, loading_into(holder.handle));
  if (!taken) return taken.error();
  adopt(*taken, verdict_.whole());
  const repair::Translation& made = taken->translation;
  holder.method = repair::methods_used(verdict_.whole(), *taken).back();
  holder.detail = cat(verdict_.whole().image->arch.text(), " to ", made.entry.arch.text(),
                      made.compiler.empty() ? "" : " with ", made.compiler,
                      made.cached ? ", from the cache" : "");
  return holder;
}

Result<StandIn::Holder> StandIn::holder_of(const std::string& name) {
  if (is_whole()) return Holder{anchor_};
  const auto part = contents_->part_of.find(name);
  if (part == contents_->part_of.end()) return Holder{anchor_};
  if (const auto known = parts_.find(part->second); known != parts_.end()) {
    if (!known->second) return known->second.error();
    return Holder{*known->second};
  }
  if (!source_.code()) return Error{"the library that had its code has been unloaded"};
  auto holder = load_part(part->second);
  parts_.emplace(part->second, holder ? Result<void*>(holder->handle) : holder.error());
  return holder;
}

Treatment StandIn::treatment(const std::string& kernel) const {
  if (auto off = skipped(methods_, kernel, source_.file(), verdict_.whole().cause, status_))
    return *std::move(off);
  if (const auto found = treatments_.find(kernel); found != treatments_.end()) return found->second;
  return hollow_ ? refusal(*hollow_) : Treatment();
}

Treatment StandIn::refusal(std::string reason) const {
  return {.refusal = std::move(reason),
          .left_out = true,
          .status = status_,
          .cause = verdict_.whole().cause};
}

Result<void*> StandIn::trap_for(const std::string& kernel) {
  if (const auto known = traps_.find(kernel); known != traps_.end()) return known->second;
  auto loaded = load(trap_module(verdict_.target(), kernel).c_str(), {});
  if (loaded) traps_[kernel] = *loaded;
  return loaded;
}

void StandIn::unload_all_but(const void* kept) {
  for (void* handle : loaded_) {
    if (handle != kept) loader_.unload(handle);
  }
  loaded_.clear();
}

}  // namespace gpushim::driver
