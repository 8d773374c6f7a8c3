#pragma once

namespace gpushim::command {

struct EnvOptions {
  bool path = false;  // print the library's path alone
  bool json = false;
};

int env(const EnvOptions& options);

}  // namespace gpushim::command
