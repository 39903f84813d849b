// What the C API's handles hold. Each shares the ownership of what it was made from.
#pragma once

#include <kgen.h>

#include <memory>

#include "runtime/api/boundary.h"
#include "runtime/api/tuned_batches.h"
#include "runtime/weight_set.h"

struct kgen_device {
  std::shared_ptr<const kgen::runtime::Context> context;
};

struct kgen_program {
  std::shared_ptr<const kgen::runtime::api::TunedBatches> batches;
};

struct kgen_weights {
  std::shared_ptr<kgen::runtime::WeightSet> set;
};

namespace kgen::runtime::api {

inline CUdeviceptr address_of(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

// Makes an object that lives in the context. The object keeps `parent` alive, and its end waits for
// the device, whose queued kernels may still use it.
template <typename Object, typename... Arguments>
std::shared_ptr<Object> make_on_device(const Context& context, std::shared_ptr<const void> parent,
                                       Arguments&&... arguments) {
  const ContextScope scope(context);
  return {new Object(std::forward<Arguments>(arguments)...),
          [&context, parent = std::move(parent)](Object* object) {
            const ContextScope scope(context, std::nothrow);
            context.driver()->cuCtxSynchronize();
            delete object;
          }};
}

// The status for whatever goes wrong while `read` reads a file.
template <typename Read>
auto reading_a_file(Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw StatusError(KGEN_ERROR_FILE, error.what());
  } catch (const MachineError& error) {
    throw StatusError(KGEN_ERROR_FILE, error.what());
  }
}

}  // namespace kgen::runtime::api
