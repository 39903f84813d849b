// Streams and events. All work is done by the time its call returns, so there is never a wait:
// waiting only tells the hazard checks that no launch is in flight.
#include <utility>

#include "emulator/driver/state.h"

namespace kgen::emulator {

std::shared_ptr<CUstream_st> find_stream(CUstream stream) {
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? nullptr : driver().streams.find(stream);
}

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

using namespace kgen::emulator;

using Timer = std::chrono::steady_clock;

CUstream_st::~CUstream_st() {
  if (capture) --driver().captures;
}

bool CUstream_st::is_capture_spoilt() const {
  return forbidden_calls_before != driver().forbidden_calls;
}

CUresult cuStreamCreate(CUstream* stream, unsigned int flags) {
  return api_call(Needs::kContext, [&] {
    require_value(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING,
                  "bad stream flags");
    CUstream& result = out(stream);
    result = driver().streams.add(std::make_shared<CUstream_st>(), current_context());
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned int flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  return api_call(Needs::kInit, [&] {
    driver().streams.remove(stream);
    this_thread().unfinished.erase(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return api_call(stream ? Needs::kInit : Needs::kContext, [&] {
    if (is_capturing(stream)) forbid_in_capture("wait for a captured stream");
    this_thread().unfinished.erase(canonical(stream));
  });
}

CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int) {
  return api_call(Needs::kInit, [&] {
    check_stream(stream);
    driver().events.find(event);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* user) {
  return api_call(Needs::kContext, [&] {
    check_stream(stream);
    require_value(function != nullptr, "the host function is null");
    enqueue(stream, [=] { function(user); });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int flags) {
  return api_call(Needs::kContext, [&] {
    CUevent& result = out(event);
    auto created = std::make_shared<CUevent_st>();
    created->keeps_time = !(flags & CU_EVENT_DISABLE_TIMING);
    result = driver().events.add(std::move(created), current_context());
  });
}

CUresult cuEventDestroy(CUevent event) {
  return api_call(Needs::kInit, [&] { driver().events.remove(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return api_call(Needs::kInit, [&] {
    check_stream(stream);
    const auto event = driver().events.find(handle);
    event->recorded_at = Timer::now().time_since_epoch().count();
    const auto& unfinished = this_thread().unfinished;
    const auto tail = unfinished.find(canonical(stream));
    event->last_work = tail == unfinished.end() ? 0 : tail->second.last_work;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return api_call(Needs::kInit, [&] {
    const uint64_t last_work = driver().events.find(event)->last_work;
    std::erase_if(this_thread().unfinished,
                  [&](const auto& tail) { return tail.second.last_work == last_work; });
  });
}

CUresult cuEventQuery(CUevent event) { return cuEventSynchronize(event); }

// The host's time spent emulating, which says nothing about a GPU's.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return api_call(Needs::kInit, [&] {
    const auto time_of = [](CUevent handle) {
      const auto event = driver().events.find(handle);
      require(event->keeps_time && event->recorded_at != 0, CUDA_ERROR_INVALID_HANDLE,
              "the event was not recorded, or keeps no time");
      return Timer::duration(event->recorded_at);
    };
    out(milliseconds) =
        std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}
