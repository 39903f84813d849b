#include "tuner/commands/calibrate/kernels.h"

#include <ranges>

#include "codegen/device/headers.h"
#include "support/format.h"
#include "tuner/commands/calibrate/device/arguments.h"
#include "tuner/commands/calibrate/device_texts.h"

namespace kgen::calibrate {
namespace {

// An asm statement names each of its registers, so no template can spell it.
std::string wgmma_function(const Products& products) {
  const int count = products.channels / 2;
  const auto operands = [](int first, int end) {
    return join(std::views::iota(first, end), ", ", [](int i) { return kgen::format("%{}", i); });
  };
  const int b = count + (products.has_shared_a ? 1 : 4);
  return kgen::format(
      R"(  __device__ __forceinline__ static void wgmma(float* d, {} a, unsigned long long b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{}k8.f32.tf32.tf32 {{{}}}, {}, %{}, 1, 1, 1;"
      : {}
      : {}, "l"(b));
  }}
)",
      products.has_shared_a ? "unsigned long long" : "const unsigned*", products.channels,
      operands(0, count),
      products.has_shared_a ? operands(count, b) : "{" + operands(count, b) + "}", b,
      join(std::views::iota(0, count), ", ",
           [](int i) { return kgen::format("\"+f\"(d[{}])", i); }),
      products.has_shared_a ? R"("l"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))");
}

}  // namespace

Kernel make_kernel(const std::string& name, const std::string& file, int most_threads,
                   const std::string& call, const std::string& definitions) {
  Kernel kernel{.name = "calibrate_" + name};
  kernel.source = codegen::device_headers({"memory", "math", "async", "panel_layout", "product"});
  kernel.source += kgen::format(
      "{}{}{}\n{}\nextern \"C\" __global__ __launch_bounds__({}, 1) void {}(\n"
      "    const __grid_constant__ Arguments arguments, const __grid_constant__ TensorMap map) {{\n"
      "  {};\n}}\n",
      device_text("arguments.h"), device_text("stopwatch.cuh"), device_text(file), definitions,
      most_threads, kernel.name, call);
  return kernel;
}

Kernel fill_kernel() {
  return make_kernel("fill", "streams.cuh", kStreamThreads, "fill_input(arguments)");
}

std::string Products::name() const {
  std::string text = kgen::format("{}_n{}", is_wgmma ? "wgmma" : "mma", channels);
  if (is_wgmma) {
    text += has_shared_a ? "_shared" : "_registers";
    text += is_swizzled ? "_swizzled" : "_unswizzled";
  }
  if (is_drained) text += kgen::format("_drained{}", group);
  return beside.count > 0 ? text + "_" + beside.name : text;
}

Kernel pipe_kernel(const Instructions& instructions) {
  return make_kernel(
      instructions.name, "pipes.cuh", kSmThreads,
      kgen::format("one_pipe<Op::{}, {}>(arguments)", instructions.op, instructions.count));
}

Kernel products_kernel(const Products& products) {
  const std::string tile = kgen::format(
      "struct Tile {{\n"
      "  using Element = float;\n"
      "  static constexpr bool kWgmma = {}, kSharedA = {}, kSwizzledWeights = {};\n"
      "  static constexpr int kOutChannels = {}, kGroup = {}, kGroupsLeft = {};\n{}}};\n",
      products.is_wgmma, products.has_shared_a, products.is_wgmma && products.is_swizzled,
      products.channels, products.group, products.is_drained ? 0 : 1,
      products.is_wgmma ? wgmma_function(products) : "");
  return make_kernel(
      products.name(), "pipes.cuh", 128 * Products::kMostWarpgroups,
      kgen::format("products<Tile, {}<Tile>, Op::{}, {}>(arguments)",
                   products.is_wgmma ? "Wgmma" : "Mma", products.beside.op, products.beside.count),
      tile);
}

}  // namespace kgen::calibrate
