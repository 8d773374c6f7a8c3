#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/result.hpp"

// Finding and reading trace files.
namespace gpushim::command {

using Paths = std::vector<std::filesystem::path>;

// The file itself, or the traces in and below a folder.
Result<Paths> traces_at(const std::filesystem::path& path);

// Those of the processes that one `gpushim run` started.
Paths traces_of_run(const std::filesystem::path& folder, const std::string& run);

// The newest trace in the folder, with the others of its run or its family of processes.
Result<Paths> latest_traces(const std::filesystem::path& folder);

// `visit` may be spared `call` events. Returns how many lines were not whole events, as the last
// one is not after a crash.
Result<std::size_t> read_trace(const std::filesystem::path& path,
                               const std::function<void(const nlohmann::json&)>& visit);

}  // namespace gpushim::command
