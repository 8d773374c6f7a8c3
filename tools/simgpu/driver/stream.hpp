#pragma once

#include <thread>

#include "simgpu/driver/graph/graph.hpp"

// Work is done at once, in the call that submits it, unless its stream is being captured.
namespace simgpu {

constexpr int kGreatestPriority = -5;

struct Stream : Object {
  Context& context() const { return static_cast<Context&>(*owner); }

  unsigned flags = 0;
  int priority = 0;
  bool legacy = false;
  std::thread::id thread;         // of a per-thread default stream
  void* capture = nullptr;        // the capture that it is part of
  std::vector<CUgraphNode> tips;  // the nodes that its next work would depend on
};

// Resolves the null, legacy and per-thread handles in the current context.
Stream& stream_of(CUstream handle);
void submit(Stream& stream, Work work);

// These fail, and invalidate the capture, where waiting would conflict with one.
void refuse_during_capture(const Stream& stream);
void refuse_during_capture(const Context& context);
// For calls such as cuMemAlloc, which the thread's capture mode may forbid.
void refuse_unsafe_call();
// For any use of the legacy stream, which would join the context's blocking streams.
void refuse_implicit_join(const Context& context);

// Fails if the capture has been invalidated.
Graph& captured_graph(const Stream& stream);
void add_to_capture(Stream& stream, Work work);
// Makes `stream` wait for `tips` of another stream's capture.
void join_capture(Stream& stream, void* capture, const std::vector<CUgraphNode>& tips);

}  // namespace simgpu
