// CUDA graphs, as one stream captures them: a list of launches, copies and fills.
#include <utility>

#include "emulator/driver/state.h"

using namespace kgen::emulator;

namespace kgen::emulator {
namespace {

// Null for the default streams, which never capture.
std::shared_ptr<CUstream_st> find_stream(CUstream stream) {
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? nullptr : driver().streams.find(stream);
}

}  // namespace

void check_stream(CUstream stream) { find_stream(stream); }

bool is_capturing(CUstream stream) {
  const auto found = find_stream(stream);
  return found && found->capture;
}

void enqueue_launch(CUstream stream, Work work) {
  if (is_capturing(stream)) return stream->capture->nodes.push_back(std::move(work));
  auto& unfinished = this_thread().unfinished;
  auto tail = unfinished.extract(canonical(stream));
  InFlight after = work(tail ? std::move(tail.mapped().in_flight) : InFlight{});
  if (!after.until_wait.empty())
    unfinished[canonical(stream)] = {++driver().num_works, std::move(after)};
}

void enqueue(CUstream stream, std::function<void()> work) {
  enqueue_launch(stream, [work = std::move(work)](const InFlight&) {
    work();
    return InFlight{};
  });
}

void forbid_in_capture(const char* action) {
  if (driver().captures == 0) return;
  ++driver().forbidden_calls;
  throw DriverError{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    concat("cannot ", action, " while a stream is being captured")};
}

}  // namespace kgen::emulator

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return api_call(Needs::kContext, [&] {
    require(find_stream(stream) != nullptr, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "a default stream cannot be captured");
    require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    stream->capture = std::make_shared<CUgraph_st>();
    stream->forbidden_calls_before = driver().forbidden_calls;
    ++driver().captures;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return api_call(Needs::kContext, [&] {
    require(is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    std::shared_ptr<CUgraph_st> captured = std::exchange(stream->capture, nullptr);
    --driver().captures;
    out(graph) = nullptr;
    require(stream->forbidden_calls_before == driver().forbidden_calls,
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "a call during the capture spoilt it");
    *graph = driver().graphs.add(std::move(captured), current_context());
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return api_call(Needs::kInit, [&] {
    out(status) =
        is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return api_call(Needs::kContext, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED,
            "the emulator instantiates a graph with no flags");
    CUgraphExec& result = out(executable);
    auto copy = std::make_shared<CUgraphExec_st>(driver().graphs.find(graph)->nodes);
    result = driver().executable_graphs.add(std::move(copy), current_context());
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return api_call(Needs::kContext, [&] {
    const auto graph = driver().executable_graphs.find(executable);
    // Its launches may overlap each other, but none before or after it.
    enqueue(stream, [] {});
    for (const Work& node : graph->nodes) enqueue_launch(stream, node);
    enqueue(stream, [] {});
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return api_call(Needs::kInit, [&] { driver().executable_graphs.remove(executable); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api_call(Needs::kInit, [&] { driver().graphs.remove(graph); });
}
