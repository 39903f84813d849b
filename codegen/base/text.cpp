#include "codegen/base/text.h"

#include <cmath>

namespace kgen::codegen {

void Code::append(std::string_view lines) {
  do {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (!line.empty()) text_.append(2 * depth_, ' ').append(line);
    text_ += '\n';
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  } while (!lines.empty());
}

void Code::open(std::string_view head) {
  line("{} {{", head);
  ++depth_;
}

void Code::close(std::string_view tail) {
  --depth_;
  append(kgen::format("}}{}\n", tail));
}

std::string float_literal(double value) {
  const auto rounded = static_cast<float>(value);
  if (std::isnan(rounded)) return "kNan";
  if (std::isinf(rounded)) return rounded > 0 ? "kInfinity" : "-kInfinity";
  const std::string digits = kgen::format("{}", rounded);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string_view cuda_name(ElementType type) {
  // In the order of ElementType.
  constexpr std::string_view kNames[] = {"float",     "Fp16", "Bf16",
                                         "long long", "int",  "unsigned char"};
  return kNames[static_cast<int>(type)];
}

void Signature::add(std::string declaration, runtime::Argument argument) {
  declarations_.push_back(std::move(declaration));
  arguments_.push_back(std::move(argument));
}

void Signature::reads(std::string_view name, runtime::Pointer pointer, ElementType type) {
  add(kgen::format("const {}* {}", cuda_name(type), name), pointer);
}

void Signature::writes(std::string_view name, runtime::Pointer pointer, ElementType type) {
  add(kgen::format("{}* {}", cuda_name(type), name), pointer);
}

void Signature::open_kernel(Code& code, runtime::Launch& launch) const {
  if (cluster_blocks_ > 1) launch.cluster_blocks = cluster_blocks_;
  launch.arguments = arguments_;
  code.open(kgen::format("{}{})", kernel_head(launch), join(declarations_, ", ")));
  code.line("await_earlier_launches();");
}

std::string kernel_head(const runtime::Launch& launch) {
  // ptxas ignores `setmaxnreg` unless the bounds name the blocks on an SM too.
  return kgen::format(
      "extern \"C\" __global__ __launch_bounds__({}{}){}\nvoid {}(", launch.threads,
      launch.grid.persistent ? ", 1" : "",
      launch.cluster_blocks ? kgen::format(" __cluster_dims__({})", *launch.cluster_blocks) : "",
      launch.kernel);
}

}  // namespace kgen::codegen
