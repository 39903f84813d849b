#include "tuner/check/tensors.h"

#include "support/error.h"

namespace kgen::tuner {

const HostTensor& find_tensor(const Tensors& tensors, std::string_view name) {
  for (const HostTensor& tensor : tensors) {
    if (tensor.name == name) return tensor;
  }
  KGEN_BUG("there is no tensor named {}", name);
}

}  // namespace kgen::tuner
