// Lists each instruction in the given PTX files that the interpreter would refuse to run.
#include <fstream>
#include <iostream>
#include <sstream>

#include "simgpu/interp/device.hpp"

int main(int argc, char** argv) {
  int status = 0;
  for (const char* path : std::span(argv + 1, argc - 1)) {
    const std::ifstream file(path);
    std::ostringstream text;
    text << file.rdbuf();
    simgpu::interp::test::HostMemory memory;
    const auto program = simgpu::interp::Program::load(std::array{text.str()}, 90, memory);
    for (const std::string& problem :
         program ? (*program)->unknown_instructions() : std::vector{program.error().message}) {
      std::cout << path << ": " << problem << '\n';
      status = 1;
    }
  }
  return status;
}
