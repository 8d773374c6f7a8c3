// Copies and fills. Each is put in the general form that a graph node holds.

#include <cstring>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/memory.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {
namespace {

using std::size_t;

constexpr CUmemorytype kHost = CU_MEMORYTYPE_HOST;
constexpr CUmemorytype kDevice = CU_MEMORYTYPE_DEVICE;
constexpr CUmemorytype kAny = CU_MEMORYTYPE_UNIFIED;

// The source or the destination of a copy.
struct Side {
  CUdeviceptr row(size_t y, size_t z) const { return origin + (z * height + y) * pitch; }

  CUmemorytype type;
  CUdeviceptr origin;
  size_t pitch;
  size_t height;
};

Side source_of(const CUDA_MEMCPY3D& copy) {
  Side side{copy.srcMemoryType, copy.srcDevice, copy.srcPitch, copy.srcHeight};
  if (side.type == kHost) side.origin = address_of(copy.srcHost);
  side.origin = side.row(copy.srcY, copy.srcZ) + copy.srcXInBytes;
  return side;
}

Side destination_of(const CUDA_MEMCPY3D& copy) {
  Side side{copy.dstMemoryType, copy.dstDevice, copy.dstPitch, copy.dstHeight};
  if (side.type == kHost) side.origin = address_of(copy.dstHost);
  side.origin = side.row(copy.dstY, copy.dstZ) + copy.dstXInBytes;
  return side;
}

void check_side(const Side& side, size_t width, size_t height, size_t depth) {
  if (side.type == CU_MEMORYTYPE_ARRAY) not_simulated("Copying CUDA arrays");
  require(side.type == kHost || side.type == kDevice || side.type == kAny);
  if (width == 0 || height == 0 || depth == 0) return;
  require(side.origin != 0 && (height == 1 || side.pitch >= width) &&
          (depth == 1 || side.height >= height));
  const Allocation* allocation = allocation_at(side.origin);
  if (allocation == nullptr) return require(side.type != kDevice && !is_reserved(side.origin));
  const interp::Range range = reach_of(*allocation, std::nullopt);
  // In floating point, where absurd sizes cannot wrap round.
  const long double rows = (depth - 1.0L) * side.height + (height - 1);
  require(side.origin - range.begin + rows * side.pitch + width <= range.size);
}

// A node may name a graph's memory at any time, but may run only while that exists.
void require_existing(CUdeviceptr address) {
  const Allocation* allocation = allocation_at(address);
  require(allocation == nullptr || allocation->exists);
}

void copy_3d_async(const CUDA_MEMCPY3D* copy, CUstream handle) {
  Stream& stream = stream_of(handle);
  check(at(copy));
  submit(stream, *copy);
}

void copy_2d_async(const CUDA_MEMCPY2D* plane, CUstream stream) {
  const CUDA_MEMCPY2D& from = at(plane);
  const CUDA_MEMCPY3D copy{.srcXInBytes = from.srcXInBytes,
                           .srcY = from.srcY,
                           .srcMemoryType = from.srcMemoryType,
                           .srcHost = from.srcHost,
                           .srcDevice = from.srcDevice,
                           .srcPitch = from.srcPitch,
                           .dstXInBytes = from.dstXInBytes,
                           .dstY = from.dstY,
                           .dstMemoryType = from.dstMemoryType,
                           .dstHost = from.dstHost,
                           .dstDevice = from.dstDevice,
                           .dstPitch = from.dstPitch,
                           .WidthInBytes = from.WidthInBytes,
                           .Height = from.Height,
                           .Depth = 1};
  copy_3d_async(&copy, stream);
}

template <CUmemorytype from_type, CUmemorytype to_type>
void copy_async(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  const CUDA_MEMCPY2D copy{.srcMemoryType = from_type,
                           .srcHost = pointer_to(from),
                           .srcDevice = from,
                           .dstMemoryType = to_type,
                           .dstHost = pointer_to(to),
                           .dstDevice = to,
                           .WidthInBytes = size,
                           .Height = 1};
  copy_2d_async(&copy, stream);
}

// The stream of a synchronous copy, which cannot be captured.
CUstream blocking_stream() {
  refuse_during_capture(stream_of(nullptr));
  return nullptr;
}

template <CUmemorytype from_type, CUmemorytype to_type>
void copy_now(CUdeviceptr to, CUdeviceptr from, size_t size) {
  copy_async<from_type, to_type>(to, from, size, blocking_stream());
}

void copy_2d(const CUDA_MEMCPY2D* copy) { copy_2d_async(copy, blocking_stream()); }
void copy_3d(const CUDA_MEMCPY3D* copy) { copy_3d_async(copy, blocking_stream()); }

void copy_peer_async(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                     size_t size, CUstream stream) {
  get<Context>(to_context, CUDA_ERROR_INVALID_CONTEXT);
  get<Context>(from_context, CUDA_ERROR_INVALID_CONTEXT);
  copy_async<kDevice, kDevice>(to, from, size, stream);
}

void copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
               size_t size) {
  copy_peer_async(to, to_context, from, from_context, size, blocking_stream());
}

template <typename T>
void fill_2d_async(CUdeviceptr to, size_t pitch, T value, size_t width, size_t height,
                   CUstream handle) {
  Stream& stream = stream_of(handle);
  const CUDA_MEMSET_NODE_PARAMS fill{to, pitch, value, sizeof value, width, height};
  check(fill);
  submit(stream, fill);
}

template <typename T>
void fill_2d(CUdeviceptr to, size_t pitch, T value, size_t width, size_t height) {
  fill_2d_async(to, pitch, value, width, height, nullptr);
}

template <typename T>
void fill_async(CUdeviceptr to, T value, size_t count, CUstream stream) {
  fill_2d_async(to, 0, value, count, 1, stream);
}

template <typename T>
void fill_now(CUdeviceptr to, T value, size_t count) {
  fill_async(to, value, count, nullptr);
}

constexpr auto any_to_any = copy_now<kAny, kAny>;
constexpr auto host_to_device = copy_now<kHost, kDevice>;
constexpr auto device_to_host = copy_now<kDevice, kHost>;
constexpr auto device_to_device = copy_now<kDevice, kDevice>;
constexpr auto any_to_any_async = copy_async<kAny, kAny>;
constexpr auto host_to_device_async = copy_async<kHost, kDevice>;
constexpr auto device_to_host_async = copy_async<kDevice, kHost>;
constexpr auto device_to_device_async = copy_async<kDevice, kDevice>;

}  // namespace

void check(const CUDA_MEMCPY3D& copy) {
  check_side(source_of(copy), copy.WidthInBytes, copy.Height, copy.Depth);
  check_side(destination_of(copy), copy.WidthInBytes, copy.Height, copy.Depth);
}

void check(const CUDA_MEMSET_NODE_PARAMS& fill) {
  const unsigned element = fill.elementSize;
  require((element == 1 || element == 2 || element == 4) && fill.dst % element == 0 &&
          fill.width <= SIZE_MAX / element);
  check_side({kDevice, fill.dst, fill.pitch}, fill.width * element, fill.height, 1);
}

std::array<CUdeviceptr, 2> operands_of(const CUDA_MEMCPY3D& copy) {
  return {source_of(copy).origin, destination_of(copy).origin};
}

void perform(const CUDA_MEMCPY3D& copy) {
  check(copy);  // again, since a graph's memory may have been freed
  if (copy.WidthInBytes == 0) return;
  const Side from = source_of(copy);
  const Side to = destination_of(copy);
  require_existing(from.origin);
  require_existing(to.origin);
  for (size_t z = 0; z < copy.Depth; ++z) {
    for (size_t y = 0; y < copy.Height; ++y) {
      std::memmove(pointer_to(to.row(y, z)), pointer_to(from.row(y, z)), copy.WidthInBytes);
    }
  }
}

void perform(const CUDA_MEMSET_NODE_PARAMS& fill) {
  check(fill);
  require_existing(fill.dst);
  for (size_t y = 0; y < fill.height; ++y) {
    std::byte* row = pointer_to(fill.dst + y * fill.pitch);
    for (size_t x = 0; x < fill.width; ++x) {
      std::memcpy(row + x * fill.elementSize, &fill.value, fill.elementSize);
    }
  }
}

SIMGPU_ENTRIES(cuMemcpy, _ptds, 4000, any_to_any);
SIMGPU_ENTRIES(cuMemcpyHtoD_v2, _ptds, 3020, host_to_device);
SIMGPU_ENTRIES(cuMemcpyDtoH_v2, _ptds, 3020, device_to_host);
SIMGPU_ENTRIES(cuMemcpyDtoD_v2, _ptds, 3020, device_to_device);
SIMGPU_ENTRIES(cuMemcpyPeer, _ptds, 4000, copy_peer);
SIMGPU_ENTRIES(cuMemcpy2D_v2, _ptds, 3020, copy_2d);
SIMGPU_ENTRIES(cuMemcpy2DUnaligned_v2, _ptds, 3020, copy_2d);
SIMGPU_ENTRIES(cuMemcpy3D_v2, _ptds, 3020, copy_3d);
SIMGPU_ENTRIES(cuMemcpyAsync, _ptsz, 4000, any_to_any_async);
SIMGPU_ENTRIES(cuMemcpyHtoDAsync_v2, _ptsz, 3020, host_to_device_async);
SIMGPU_ENTRIES(cuMemcpyDtoHAsync_v2, _ptsz, 3020, device_to_host_async);
SIMGPU_ENTRIES(cuMemcpyDtoDAsync_v2, _ptsz, 3020, device_to_device_async);
SIMGPU_ENTRIES(cuMemcpyPeerAsync, _ptsz, 4000, copy_peer_async);
SIMGPU_ENTRIES(cuMemcpy2DAsync_v2, _ptsz, 3020, copy_2d_async);
SIMGPU_ENTRIES(cuMemcpy3DAsync_v2, _ptsz, 3020, copy_3d_async);
SIMGPU_ENTRIES(cuMemsetD8_v2, _ptds, 3020, fill_now<std::uint8_t>);
SIMGPU_ENTRIES(cuMemsetD16_v2, _ptds, 3020, fill_now<std::uint16_t>);
SIMGPU_ENTRIES(cuMemsetD32_v2, _ptds, 3020, fill_now<std::uint32_t>);
SIMGPU_ENTRIES(cuMemsetD8Async, _ptsz, 3020, fill_async<std::uint8_t>);
SIMGPU_ENTRIES(cuMemsetD16Async, _ptsz, 3020, fill_async<std::uint16_t>);
SIMGPU_ENTRIES(cuMemsetD32Async, _ptsz, 3020, fill_async<std::uint32_t>);
SIMGPU_ENTRIES(cuMemsetD2D8_v2, _ptds, 3020, fill_2d<std::uint8_t>);
SIMGPU_ENTRIES(cuMemsetD2D16_v2, _ptds, 3020, fill_2d<std::uint16_t>);
SIMGPU_ENTRIES(cuMemsetD2D32_v2, _ptds, 3020, fill_2d<std::uint32_t>);
SIMGPU_ENTRIES(cuMemsetD2D8Async, _ptsz, 3020, fill_2d_async<std::uint8_t>);
SIMGPU_ENTRIES(cuMemsetD2D16Async, _ptsz, 3020, fill_2d_async<std::uint16_t>);
SIMGPU_ENTRIES(cuMemsetD2D32Async, _ptsz, 3020, fill_2d_async<std::uint32_t>);

}  // namespace simgpu
