// The objects behind the Driver API's handles, and the state of the process and of each thread.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "emulator/base/settings.h"
#include "emulator/check/in_flight.h"
#include "emulator/code/kernel.h"
#include "emulator/driver/api.h"
#include "emulator/extension.h"
#include "emulator/machine/global_memory.h"

namespace kgen::emulator {

// An item in a stream. Given what is in flight before it, it returns what is in flight after it.
using Work = std::function<InFlight(InFlight)>;

}  // namespace kgen::emulator

struct CUctx_st {};

struct CUgraph_st {
  std::vector<kgen::emulator::Work> nodes;  // in order
};
struct CUgraphExec_st {
  std::vector<kgen::emulator::Work> nodes;
};

struct CUstream_st {
  std::shared_ptr<CUgraph_st> capture;  // while it is being captured
  int forbidden_calls_before = 0;

  ~CUstream_st();  // ends its capture
  bool is_capture_spoilt() const;
};

struct CUevent_st {
  bool keeps_time;
  std::atomic<std::chrono::steady_clock::rep> recorded_at = 0;  // 0 until it is recorded
  std::atomic<uint64_t> last_work = 0;  // the number of what it was recorded after
};

struct CUfunc_st {
  std::unique_ptr<const kgen::emulator::Kernel> kernel;
  std::atomic<int> max_dynamic_shared_bytes;
  std::atomic<int> shared_carveout = -1;
  std::atomic<int> registers = 0;  // 0 until a client says
};

struct CUmod_st {
  std::map<std::string, std::shared_ptr<CUfunc_st>, std::less<>> functions;
  std::map<std::string, std::shared_ptr<kgen::emulator::Allocation>, std::less<>> variables;

  ~CUmod_st();
};

namespace kgen::emulator {

// The live objects of one kind, so that a stale handle is an error code and not a crash.
template <typename Object>
class Handles {
 public:
  explicit Handles(const char* noun, CUresult invalid = CUDA_ERROR_INVALID_HANDLE)
      : noun_(noun), invalid_(invalid) {}

  Object* add(std::shared_ptr<Object> object, CUcontext owner) {
    const std::lock_guard lock(mutex_);
    Object* handle = object.get();
    live_[handle] = {std::move(object), owner};
    return handle;
  }

  std::shared_ptr<Object> find(const Object* handle) const {
    const std::lock_guard lock(mutex_);
    return entry(handle)->second.object;
  }

  void remove(const Object* handle) {
    const std::lock_guard lock(mutex_);
    live_.erase(entry(handle));
  }

  void remove_owned_by(CUcontext owner) {
    const std::lock_guard lock(mutex_);
    std::erase_if(live_, [&](const auto& entry) { return entry.second.owner == owner; });
  }

 private:
  struct Entry {
    std::shared_ptr<Object> object;
    CUcontext owner;
  };

  auto entry(const Object* handle) const {
    const auto found = live_.find(handle);
    require(found != live_.end(), invalid_, "not a live ", noun_);
    return found;
  }

  const char* noun_;
  CUresult invalid_;
  mutable std::mutex mutex_;
  std::unordered_map<const Object*, Entry> live_;
};

struct Driver {
  std::atomic<bool> is_initialized = false;
  GlobalMemory memory;
  Handles<CUctx_st> contexts{"context", CUDA_ERROR_INVALID_CONTEXT};
  Handles<CUmod_st> modules{"module"};
  Handles<CUfunc_st> functions{"function"};
  Handles<CUstream_st> streams{"stream"};
  Handles<CUevent_st> events{"event"};
  Handles<CUgraph_st> graphs{"graph"};
  Handles<CUgraphExec_st> executable_graphs{"executable graph"};
  Handles<std::byte> host_buffers{"host allocation", CUDA_ERROR_INVALID_VALUE};
  std::atomic<uint64_t> num_works = 0;
  std::atomic<int> captures = 0;         // under way
  std::atomic<int> forbidden_calls = 0;  // made during any, so far

  // Read from the environment when first needed; these throw if that is malformed.
  Settings settings();
  void change_setting(std::string_view name, std::string_view value);

 private:
  std::mutex settings_mutex_;
  std::optional<Settings> settings_;
};

Driver& driver();

struct ThreadState {
  struct StoredReport {
    std::string text;
    KgenEmulatorReport view;
  };
  struct StoredLaunch {
    std::string kernel;
    KgenEmulatorCounters total;
    std::vector<KgenEmulatorCounters> blocks;
    KgenEmulatorLaunch view;
  };

  struct StreamTail {
    uint64_t last_work;  // numbered through all streams, from 1
    InFlight in_flight;
  };

  std::vector<CUcontext> contexts;            // the last is current
  std::map<CUstream, StreamTail> unfinished;  // what this thread has launched, and not waited for
  std::string last_error;
  std::string setting_text;
  std::optional<std::vector<uint64_t>> selected_blocks;
  KgenEmulatorProgress progress = nullptr;
  void* progress_user = nullptr;
  const char* running_kernel = "";
  // Their views point into themselves, and a deque never moves its elements.
  std::deque<StoredReport> reports;
  std::deque<StoredLaunch> launches;
};

ThreadState& this_thread();
CUcontext current_context();  // null if there is none

void check_device(CUdevice device);

// Null for the default streams, which never capture. Throws if the handle is stale.
std::shared_ptr<CUstream_st> find_stream(CUstream stream);
void check_stream(CUstream stream);
bool is_capturing(CUstream stream);
// Does the work now, or adds it to the graph that the stream is capturing.
void enqueue_launch(CUstream stream, Work work);
// The same for work that overlaps no launch.
void enqueue(CUstream stream, std::function<void()> work);
// The key of a stream in ThreadState::unfinished.
inline CUstream canonical(CUstream stream) { return stream == CU_STREAM_LEGACY ? nullptr : stream; }
// Throws, and spoils every capture, if one is under way. All are taken to be in the global mode.
void forbid_in_capture(const char* action);

}  // namespace kgen::emulator
