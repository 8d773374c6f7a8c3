// The JIT linker. Its output is a cubin that carries the accepted inputs, for loading to link. Of
// one PTX text for another GPU it makes real machine code, which a program can only want to read.

#include <algorithm>

#include "simgpu/driver/code.hpp"
#include "simgpu/driver/entry.hpp"
#include "simgpu/images/bytes.hpp"
#include "simgpu/images/fatbin.hpp"

namespace simgpu {
namespace {

struct Link : Object {
  JitOptions options;
  const Gpu* gpu = nullptr;
  bool makes_machine_code = false;
  std::vector<Unit> units;
  std::string output;
};

void create_link(unsigned count, const CUjit_option* options, void** values, CUlinkState* out) {
  const Gpu* gpu = &current_context().gpu();
  const JitOptions jit(count, options, values);
  require(out != nullptr);
  if (jit.target_sm() != 0) {
    const auto target = std::ranges::find(known_gpus(), jit.target_sm(), &Gpu::sm);
    require(target != known_gpus().end());
    gpu = &*target;
  }
  auto& link = create<Link>();
  link.options = jit;
  link.gpu = gpu;
  link.makes_machine_code = gpu->sm != current_context().gpu().sm;
  link.give(out);
}

void add(Link& link, CUjitInputType type, const Image& image) {
  require(type < CU_JIT_NUM_INPUT_TYPES);
  if (type > CU_JIT_INPUT_FATBINARY) not_simulated("Linking host objects, archives or NVVM IR");
  if (type != CU_JIT_INPUT_PTX || !link.units.empty()) link.makes_machine_code = false;
  link.options.logging([&] {
    require(is_elf(image.bytes) == (type == CU_JIT_INPUT_CUBIN) &&
                is_fatbin(image.bytes) == (type == CU_JIT_INPUT_FATBINARY),
            CUDA_ERROR_INVALID_IMAGE);
    for (Unit& unit : select_code(image, *link.gpu, Linkage::kRelocatable)) {
      link.units.push_back(std::move(unit));
    }
  });
}

void add_data(CUlinkState handle, CUjitInputType type, const void* data, std::size_t size) {
  auto& link = get<Link>(handle);
  require(data != nullptr && size > 0);
  // A fat binary gives its own size, and may come in a wrapper.
  add(link, type,
      type == CU_JIT_INPUT_FATBINARY ? copy_image(data)
                                     : image_of(copy_memory(address_of(data), size)));
}

void add_file(CUlinkState handle, CUjitInputType type, const char* path) {
  add(get<Link>(handle), type, read_image(path));
}

// Each symbol that a unit leaves undefined must be another's, or the driver's own.
void check_symbols(const std::vector<Unit>& units) {
  std::set<std::string> defined{"vprintf", "malloc", "free", "__assertfail"};
  for (const Unit& unit : units)
    defined.insert(unit.cubin.defined.begin(), unit.cubin.defined.end());
  for (const Unit& unit : units) {
    for (const std::string& name : unit.cubin.undefined) {
      if (defined.contains(name)) continue;
      fail(CUDA_ERROR_NOT_FOUND, fmt::format("error   : Undefined reference to '{}'", name));
    }
  }
}

void complete(CUlinkState handle, void** cubin, std::size_t* size) {
  auto& link = get<Link>(handle);
  require(!link.units.empty());
  link.options.logging([&] { check_symbols(link.units); });
  std::vector<std::string> inputs;
  inputs.reserve(link.units.size());
  for (const Unit& unit : link.units) inputs.push_back(unit.chosen);
  const auto code = link.makes_machine_code
                        ? assemble_and_link(inputs[0], *link.gpu, link.options.line_info())
                        : std::nullopt;
  link.output = code ? *code : write_linked_cubin(link.gpu->sm, inputs);
  at(cubin) = link.output.data();
  offer(size, link.output.size());
}

void destroy_link(CUlinkState handle) { destroy(get<Link>(handle)); }

}  // namespace

SIMGPU_ENTRY(cuLinkCreate, 5050, create_link);
SIMGPU_ENTRY(cuLinkCreate_v2, 6050, create_link);
SIMGPU_ENTRY(cuLinkAddData, 5050, add_data);
SIMGPU_ENTRY(cuLinkAddData_v2, 6050, add_data);
SIMGPU_ENTRY(cuLinkAddFile, 5050, add_file);
SIMGPU_ENTRY(cuLinkAddFile_v2, 6050, add_file);
SIMGPU_ENTRY(cuLinkComplete, 5050, complete);
SIMGPU_ENTRY(cuLinkDestroy, 5050, destroy_link);

}  // namespace simgpu
