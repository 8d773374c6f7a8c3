#include "api/call.hpp"

#include <cerrno>

namespace gpushim::api {

std::uint64_t Call::invoke_for_word() {
  result_ = gpushim_invoke(&frame_);
  errno_ = errno;
  invoked_ = true;
  return result_;
}

}  // namespace gpushim::api
