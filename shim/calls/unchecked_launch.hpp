#pragma once

#include "api/call.hpp"

// An altered capability can lead a program past its own guard, to a launch that is refused. Much
// code checks its copies and not its launches, and would read a result that was never computed.
namespace gpushim::calls {

// To be told of every failure that the program gets.
void follow_refused_launches(const api::Call& call, int status) noexcept;

bool waits_for_stream(api::Function function);
// Fails once for a refusal that the program has not been seen to collect.
std::uint64_t wait_for_stream(api::Call& call);

}  // namespace gpushim::calls
