#include "tests/runtime/sample.h"

#include "support/files.h"
#include "tests/testing/files.h"

namespace kgen::runtime {

std::filesystem::path data_file(std::string_view name) {
  return testing::source_dir() / "tests/runtime/data" / name;
}

Program sample_program() {
  const auto rows = [](const char* name) {
    return TensorInfo{
        .name = name, .shape = {4, kColumns}, .strides = {kColumns, 1}, .batch_axis = 0};
  };
  const auto row = [](const char* name) {
    return TensorInfo{.name = name, .shape = {kColumns}, .strides = {1}, .alignment_bytes = 4};
  };
  // Neither starts its arena, so that a lost offset shows.
  const Pointer doubled = Pointer::packed(256);
  const Pointer scaled = Pointer::workspace({256, kRowBytes});
  const TensorMap scaled_map{.base = scaled,
                             .sizes = {{kColumns, 0}, {0, 1}},
                             .strides_bytes = {kRowBytes},
                             .box = {kColumns, 1},
                             .swizzle_bytes = 0,
                             .l2_promotion_bytes = 128};
  return {
      .name = "sample",
      .architecture = "sm_90a",
      .precision = "fp32",
      .min_driver_version = 13000,
      .batch = 4,
      .max_batch = 1 << 20,
      .modules = {{"sample", "\177ELF and no more", read_file(data_file("sample.ptx"))}},
      .inputs = {rows("x")},
      .weights = {row("scale"), row("bias")},
      .outputs = {rows("y")},
      .workspace_bytes = {256, 2 * kRowBytes},
      .packed_bytes = 256 + kRowBytes,
      .bind_launches = {{.kernel = "double_scale",
                         .registers = 24,
                         .threads = 32,
                         .arguments = {Pointer::weight(0), doubled}}},
      .launches = {{.kernel = "scale_rows",
                    .product = Product::kFfma,
                    .registers = 24,
                    .threads = 32,
                    .grid = {.work_items = {0, 1}, .persistent = true},
                    .arguments = {Pointer::input(0), doubled, scaled, BatchSize{}}},
                   {.kernel = "add_bias",
                    .registers = 24,
                    .threads = 32,
                    .dynamic_shared_bytes = 49152 + kRowBytes,
                    .grid = {.work_items = {0, 1}},
                    .arguments = {Pointer::weight(1), scaled_map, Pointer::output(0)}}},
  };
}

}  // namespace kgen::runtime
