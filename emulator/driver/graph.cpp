// CUDA graphs, as one stream captures them: a list of launches, copies and fills.
#include <utility>

#include "emulator/driver/state.h"

using namespace kgen::emulator;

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
    require(!stream->is_capture_spoilt(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "a call during the capture spoilt it");
    *graph = driver().graphs.add(std::move(captured), current_context());
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return api_call(Needs::kInit, [&] {
    out(status) = !is_capturing(stream)         ? CU_STREAM_CAPTURE_STATUS_NONE
                  : stream->is_capture_spoilt() ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                : CU_STREAM_CAPTURE_STATUS_ACTIVE;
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
