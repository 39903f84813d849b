// Contexts. They share one address space, and own what is made while they are current.
#include "emulator/driver/state.h"

using namespace kgen::emulator;

namespace {

// Its handle stays the same from one activation to the next.
struct PrimaryContext {
  std::mutex mutex;
  std::shared_ptr<CUctx_st> context = std::make_shared<CUctx_st>();
  int references = 0;
  unsigned int flags = 0;
};

PrimaryContext& primary() {
  static PrimaryContext& instance = *new PrimaryContext;
  return instance;
}

void free_resources(CUcontext context) {
  Driver& state = driver();
  state.functions.remove_owned_by(context);
  state.modules.remove_owned_by(context);
  state.streams.remove_owned_by(context);
  state.events.remove_owned_by(context);
  state.graphs.remove_owned_by(context);
  state.executable_graphs.remove_owned_by(context);
  state.host_buffers.remove_owned_by(context);
  state.memory.free_owned_by(context);
}

template <typename Body>
CUresult with_primary(CUdevice device, Body body) {
  return api_call(Needs::kInit, [&] {
    check_device(device);
    const std::lock_guard lock(primary().mutex);
    body(primary());
  });
}

}  // namespace

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return with_primary(device, [&](PrimaryContext& primary) {
    out(context) = primary.context.get();
    if (primary.references++ == 0) driver().contexts.add(primary.context, nullptr);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return with_primary(device, [&](PrimaryContext& primary) {
    require(primary.references > 0, CUDA_ERROR_INVALID_CONTEXT,
            "the primary context is not retained");
    if (--primary.references > 0) return;
    free_resources(primary.context.get());
    driver().contexts.remove(primary.context.get());
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return with_primary(device,
                      [&](PrimaryContext& primary) { free_resources(primary.context.get()); });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned int flags) {
  return with_primary(device, [&](PrimaryContext& primary) { primary.flags = flags; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int* flags, int* active) {
  return with_primary(device, [&](PrimaryContext& primary) {
    out(flags) = primary.flags;
    out(active) = primary.references > 0;
  });
}

extern "C" [[gnu::visibility("default")]] CUresult cuCtxCreate_v2(CUcontext* context, unsigned int,
                                                                  CUdevice device) {
  return api_call(Needs::kInit, [&] {
    check_device(device);
    CUcontext& result = out(context);
    result = driver().contexts.add(std::make_shared<CUctx_st>(), nullptr);
    this_thread().contexts.push_back(result);
  });
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned int flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}
#endif

CUresult cuCtxDestroy(CUcontext context) {
  return api_call(Needs::kInit, [&] {
    require(context != primary().context.get(), CUDA_ERROR_INVALID_CONTEXT,
            "the primary context is released, not destroyed");
    const auto alive = driver().contexts.find(context);
    driver().contexts.remove(context);
    free_resources(context);
    if (current_context() == context) this_thread().contexts.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return api_call(Needs::kInit, [&] {
    std::vector<CUcontext>& stack = this_thread().contexts;
    if (context) driver().contexts.find(context);
    if (!stack.empty()) stack.pop_back();
    if (context) stack.push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return api_call(Needs::kInit, [&] { out(context) = current_context(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return api_call(Needs::kInit, [&] {
    driver().contexts.find(context);
    this_thread().contexts.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return api_call(Needs::kInit, [&] {
    require(current_context(), CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (context) *context = current_context();
    this_thread().contexts.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return api_call(Needs::kContext, [&] { out(device) = 0; });
}

CUresult cuCtxSynchronize() {
  return api_call(Needs::kContext, [] {
    forbid_in_capture("wait for the context");
    this_thread().unfinished.clear();
  });
}
