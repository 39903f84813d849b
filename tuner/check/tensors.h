// A chain's tensors on the host.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/tensor_io/tensor_files.h"

namespace kgen::tuner {

using runtime::HostTensor;
using Tensors = std::vector<HostTensor>;

// The tensor must be there.
const HostTensor& find_tensor(const Tensors& tensors, std::string_view name);

}  // namespace kgen::tuner
