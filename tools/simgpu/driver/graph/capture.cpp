// Stream capture, and the calls that it forbids.

#include <algorithm>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/graph/graph.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {
namespace {

struct Capture;

std::set<Capture*>& captures() {
  static auto& all = *new std::set<Capture*>;
  return all;
}

// Belongs to the stream where it began.
struct Capture : Object {
  Capture() { captures().insert(this); }
  ~Capture() override {
    captures().erase(this);
    for (void* member : streams) {
      if (auto* stream = find<Stream>(member)) {
        stream->capture = nullptr;
        stream->tips.clear();
      }
    }
  }
  Stream& origin() const { return static_cast<Stream&>(*owner); }
  Graph& graph() const { return get<Graph>(graph_handle); }

  void* graph_handle = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<void*> streams;
  std::vector<CUgraphNode> dropped;  // tips that the program replaced, which need no joining
  bool invalidated = false;
};

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <typename Predicate>
void invalidate_where(Predicate conflicts, CUresult status) {
  bool any = false;
  for (Capture* capture : captures()) {
    if (conflicts(*capture)) any = capture->invalidated = true;
  }
  require(!any, status);
}

bool blocks_legacy_stream(const Capture& capture, const Context& context) {
  return capture.origin().owner == &context && capture.origin().flags != CU_STREAM_NON_BLOCKING;
}

void begin_capture(CUstream handle, CUstreamCaptureMode mode) {
  Stream& stream = stream_of(handle);
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream.legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(stream.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
  auto& capture = create<Capture>(&stream);
  capture.graph_handle = create<Graph>().handle;
  capture.mode = mode;
  join_capture(stream, capture.handle, {});
}

void begin_global_capture(CUstream handle) { begin_capture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL); }

// Whether the origin's next work would come after every node.
bool is_joined(const Capture& capture) {
  std::set<CUgraphNode> reached;
  std::vector<CUgraphNode> pending = capture.origin().tips;
  pending.insert(pending.end(), capture.dropped.begin(), capture.dropped.end());
  while (!pending.empty()) {
    CUgraphNode node = pending.back();
    pending.pop_back();
    if (!reached.insert(node).second) continue;
    for (const Edge& edge : get<Node>(node).dependencies) pending.push_back(edge.from);
  }
  return reached.size() == capture.graph().owned.size();
}

void end_capture(CUstream handle, CUgraph* out) {
  const Stream& stream = stream_of(handle);
  auto& capture = get<Capture>(stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  at(out) = nullptr;
  require(&capture.origin() == &stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
              capture.thread == std::this_thread::get_id(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  Graph& graph = capture.graph();
  const bool valid = !capture.invalidated;
  const bool joined = is_joined(capture);
  destroy(capture);
  if (valid && joined) return graph.give(out);
  destroy(graph);
  fail(valid ? CUDA_ERROR_STREAM_CAPTURE_UNJOINED : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

void get_info_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                 const CUgraphNode** tips, const void** edges, std::size_t* tip_count) {
  const Stream& stream = stream_of(handle);
  // Asking about the legacy stream is refused, but harms nothing.
  for (const Capture* other : captures()) {
    require(!stream.legacy || !blocks_legacy_stream(*other, stream.context()),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  at(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  const auto* capture = find<Capture>(stream.capture);
  if (capture == nullptr) return;
  *status =
      capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  offer(id, reinterpret_cast<std::uintptr_t>(capture->handle));
  offer(graph, static_cast<CUgraph>(capture->graph_handle));
  offer(tips, stream.tips.data());
  offer(edges, nullptr);
  offer(tip_count, stream.tips.size());
}

void get_info_v2(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                 const CUgraphNode** tips, std::size_t* tip_count) {
  get_info_v3(handle, status, id, graph, tips, nullptr, tip_count);
}

void get_info(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id) {
  get_info_v2(handle, status, id, nullptr, nullptr, nullptr);
}

void is_capturing(CUstream handle, CUstreamCaptureStatus* status) {
  get_info(handle, status, nullptr);
}

void update_tips_v2(CUstream handle, const CUgraphNode* tips, const EdgeData* data,
                    std::size_t count, unsigned flags) {
  Stream& stream = stream_of(handle);
  auto& capture = get<Capture>(stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES && (tips != nullptr || count == 0));
  // A copy, since these may be the tips that cuStreamGetCaptureInfo lent out.
  const std::vector<CUgraphNode> added(tips, tips + count);
  for (std::size_t i = 0; i < count; ++i) {
    require(capture.graph().owned.contains(added[i]));
    if (data != nullptr && data[i] != EdgeData{}) not_simulated("Edge data in a capture");
  }
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) {
    capture.dropped.insert(capture.dropped.end(), stream.tips.begin(), stream.tips.end());
    stream.tips.clear();
  }
  join_capture(stream, capture.handle, added);
}

void update_tips(CUstream handle, const CUgraphNode* tips, std::size_t count, unsigned flags) {
  update_tips_v2(handle, tips, nullptr, count, flags);
}

void exchange_mode(CUstreamCaptureMode* mode) {
  require(at(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, thread_mode);
}

}  // namespace

void refuse_during_capture(const Stream& stream) {
  if (stream.legacy) refuse_implicit_join(stream.context());
  invalidate_where([&](const Capture& capture) { return capture.handle == stream.capture; },
                   CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_during_capture(const Context& context) {
  invalidate_where([&](const Capture& capture) { return capture.origin().owner == &context; },
                   CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_unsafe_call() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  const auto forbids = [](const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) {
      return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture.mode;
  };
  invalidate_where(forbids, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_implicit_join(const Context& context) {
  invalidate_where([&](const Capture& capture) { return blocks_legacy_stream(capture, context); },
                   CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

Graph& captured_graph(const Stream& stream) {
  const auto& capture = get<Capture>(stream.capture);
  require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return capture.graph();
}

void add_to_capture(Stream& stream, Work work) {
  const Node& node = add_node(captured_graph(stream), stream.tips, std::move(work));
  stream.tips = {static_cast<CUgraphNode>(node.handle)};
}

void join_capture(Stream& stream, void* handle, const std::vector<CUgraphNode>& tips) {
  auto& capture = get<Capture>(handle, CUDA_ERROR_CAPTURED_EVENT);
  require(!stream.legacy, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  require(stream.capture == nullptr || stream.capture == handle, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  stream.capture = handle;
  capture.streams.push_back(stream.handle);
  for (CUgraphNode tip : tips) {
    if (std::ranges::find(stream.tips, tip) == stream.tips.end()) stream.tips.push_back(tip);
  }
}

SIMGPU_ENTRIES(cuStreamBeginCapture, _ptsz, 10000, begin_global_capture);
SIMGPU_ENTRIES(cuStreamBeginCapture_v2, _ptsz, 10010, begin_capture);
SIMGPU_ENTRIES(cuStreamEndCapture, _ptsz, 10000, end_capture);
SIMGPU_ENTRIES(cuStreamIsCapturing, _ptsz, 10000, is_capturing);
SIMGPU_ENTRIES(cuStreamGetCaptureInfo, _ptsz, 10010, get_info);
SIMGPU_ENTRIES(cuStreamGetCaptureInfo_v2, _ptsz, 11030, get_info_v2);
SIMGPU_ENTRIES(cuStreamGetCaptureInfo_v3, _ptsz, 12030, get_info_v3);
SIMGPU_ENTRIES(cuStreamUpdateCaptureDependencies, _ptsz, 11030, update_tips);
SIMGPU_ENTRIES(cuStreamUpdateCaptureDependencies_v2, _ptsz, 12030, update_tips_v2);
SIMGPU_ENTRY(cuThreadExchangeStreamCaptureMode, 10010, exchange_mode);

}  // namespace simgpu
