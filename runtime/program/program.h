// A program is data: compiled kernels, the tensors that they take, and how to launch them. Codegen
// fills it in, and the runtime runs it with neither NVRTC nor the compiler.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/element_type.h"
#include "support/memory_format.h"

namespace kgen::runtime {

// A number that grows in step with the batch of a launch.
struct Affine {
  int64_t fixed = 0;
  int64_t per_sample = 0;

  // Saturates, so that an absurd batch fails a range check instead of wrapping around.
  int64_t at(int64_t batch) const {
    int64_t value = 0;
    const bool overflows = __builtin_mul_overflow(per_sample, batch, &value) ||
                           __builtin_add_overflow(value, fixed, &value);
    return overflows ? std::numeric_limits<int64_t>::max() : value;
  }
  bool operator==(const Affine&) const = default;
};

using Shape = std::vector<int64_t>;

int64_t element_count(std::span<const int64_t> shape);
Shape contiguous_strides(std::span<const int64_t> shape);
std::string shape_text(std::span<const int64_t> shape);  // "[2, 3]"

// An input, a weight or an output. Shape and strides are those at the program's own batch.
struct TensorInfo {
  // Positions [start, start + size) along an axis.
  struct Window {
    int axis = 0;
    int64_t start = 0;
    int64_t size = 1;

    bool operator==(const Window&) const = default;
  };

  std::string name;
  ElementType type = ElementType::kFp32;
  Shape shape;
  Shape strides;  // in elements; those of one of the memory formats
  int64_t alignment_bytes = 16;
  std::optional<int> batch_axis;  // its size is a multiple of the batch, and scales with it
  // A segment of a model may write only this much of an output, and leave the rest to others.
  std::optional<Window> window;

  MemoryFormat format() const;
  // Its values, given in logical order, as they lie in memory. They may be of any batch.
  std::string encode(std::span<const float> values, std::span<const int64_t> shape) const;

  bool operator==(const TensorInfo&) const = default;
};

// One compilation: a GPU runs the cubin and the emulator the PTX.
struct Module {
  std::string name;
  std::string cubin;
  std::string ptx;

  bool operator==(const Module&) const = default;
};

// The alignment of the workspace and of the arena of packed weights.
inline constexpr int64_t kArenaAlignmentBytes = 256;

// A weight is the caller's tensor while binding, and the weight set's copy of it in a launch. Only
// a merged bind, which makes those copies, has kCopy.
enum class Space { kInput, kWeight, kOutput, kWorkspace, kPacked, kCopy };

// A device address, known once the program is launched.
struct Pointer {
  Space space = Space::kInput;
  int index = 0;  // into the program's inputs, weights or outputs; 0 for the two arenas
  Affine offset_bytes;

  static Pointer input(int index) { return {Space::kInput, index, {}}; }
  static Pointer weight(int index) { return {Space::kWeight, index, {}}; }
  static Pointer output(int index) { return {Space::kOutput, index, {}}; }
  static Pointer workspace(Affine offset_bytes) { return {Space::kWorkspace, 0, offset_bytes}; }
  static Pointer packed(int64_t offset_bytes) { return {Space::kPacked, 0, {offset_bytes, 0}}; }

  bool operator==(const Pointer&) const = default;
};

// The batch of the launch, as an int32.
struct BatchSize {
  bool operator==(const BatchSize&) const = default;
};

// Which of its launch's passes a kernel is in, from 0, as an int32.
struct PassNumber {
  bool operator==(const PassNumber&) const = default;
};

// The recipe for a CUtensorMap, which the kernel takes by value. Axes are listed innermost
// first, as cuTensorMapEncodeTiled takes them. Elements outside the tensor read as zero.
struct TensorMap {
  // kTfloat32 rounds to nearest even as it loads.
  enum class Type { kFloat32, kTfloat32, kFloat16, kBfloat16 };

  // An im2col map's axes are channels, the spatial ones and images, and its box is channels by
  // pixels. For each spatial axis, windows start `steps` apart, from `lower` up to the axis's size
  // plus `upper`.
  struct Im2col {
    std::vector<int> lower;
    std::vector<int> upper;
    std::vector<int> steps;

    bool operator==(const Im2col&) const = default;
  };

  static constexpr int kMaxRank = 5;

  Pointer base;
  Type type = Type::kFloat32;
  std::vector<Affine> sizes;
  std::vector<int64_t> strides_bytes;  // of every axis but the innermost: one fewer than `sizes`
  std::vector<int> box;
  int swizzle_bytes = 0;         // 0, 32, 64 or 128
  int l2_promotion_bytes = 0;    // 0, 64, 128 or 256
  std::optional<Im2col> im2col;  // none for a tiled map

  ElementType element_type() const;

  bool operator==(const TensorMap&) const = default;
};

// One parameter of a kernel.
using Argument = std::variant<Pointer, BatchSize, TensorMap, PassNumber>;

// A one-dimensional grid, made of groups of blocks that share out the work items.
struct Grid {
  Affine work_items = {1, 0};
  int64_t items_per_group = 1;
  int blocks_per_group = 1;
  bool persistent = false;  // no more groups than the SMs hold at one block each
  // The turns that each set of `items_per_group` items takes, if more than one.
  std::optional<int> turns_per_set;

  int64_t turns(int64_t batch) const;  // a turn is what one group does at once
  int64_t blocks(int64_t batch, int sm_count) const;
  int64_t samples_per_turn() const;  // rounded up
  bool operator==(const Grid&) const = default;
};

// The instruction that forms a kernel's products.
enum class Product { kNone, kFfma, kMma, kWgmma };
const char* name_of(Product product);

// What it takes to merge a bind launch with others.
struct BindCode {
  std::string source;  // CUDA C++ for one of its blocks, which needs only the device headers
  int stage = 0;       // it reads only what those of earlier stages write

  bool operator==(const BindCode&) const = default;
};

struct Launch {
  static constexpr int kMaxArguments = 256;
  static constexpr int kMaxTensorMaps = 16;
  static constexpr int kMaxPasses = 64;

  int module = 0;  // into the program's modules
  std::string kernel;
  Product product = Product::kNone;
  int registers = 0;  // of each thread, as ptxas reported them
  int threads = 0;
  int dynamic_shared_bytes = 0;
  Grid grid;
  std::vector<Argument> arguments;
  // Its kernel begins with `griddepcontrol.wait`, so it may be launched before the last has ended.
  std::optional<bool> awaits_earlier;
  std::optional<int> cluster_blocks;  // as its kernel declares them
  std::optional<int> passes;          // its kernel is queued this often, if more than once
  std::optional<BindCode> bind_code;

  bool operator==(const Launch&) const = default;
};

// A few launches that do the work of all of a program's bind launches, and copy the weights that
// its other launches read.
struct MergedBinds {
  struct Launch {
    static constexpr int kMaxAddresses = 4000;  // a kernel's parameters have under 32 KiB

    std::string kernel;
    int threads = 0;
    int blocks = 0;
    std::vector<Pointer> addresses;  // the kernel takes them as one array

    bool operator==(const Launch&) const = default;
  };

  Module module;
  std::vector<Launch> launches;

  bool operator==(const MergedBinds&) const = default;
};

// What a GPU has seen of a program, from the least to the most: nothing, that its results are
// right, and also its time.
enum class Evidence { kEstimated, kChecked, kMeasured };
const char* name_of(Evidence evidence);

// Why a program takes only the batch that it was built for. Specs with the same graph share a
// program, so the op's place is its position in the chain, not a file and a line.
struct FixedBatch {
  std::string reason;
  int op_index = 0;  // from 0

  bool operator==(const FixedBatch&) const = default;
};

// What a program of its own had, before it was linked with others. Its launches follow those of
// the step before, once for each step that runs it.
struct LinkedSegment {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> weights;
  std::vector<TensorInfo> outputs;
  int64_t max_batch = 1;
  Affine workspace_bytes;
  int64_t packed_bytes = 0;
  int bind_launch_count = 0;
  int launch_count = 0;
  std::vector<Pointer> pointers;  // in its bind launches and then its others, in order

  bool operator==(const LinkedSegment&) const = default;
};

// One run of a segment, with the place of each of its tensors in the linked program.
struct Step {
  std::string layer;
  int segment = 0;
  std::vector<Pointer> inputs;
  std::vector<Pointer> weights;
  std::vector<Pointer> outputs;

  bool operator==(const Step&) const = default;
};

// How a program was put together; see link.h. Nothing here is needed to run it.
struct Linkage {
  std::vector<LinkedSegment> segments;
  std::vector<Step> steps;
  // The start of the workspace holds what steps pass on. Each has the rest to itself while it runs.
  Affine passed_bytes;

  bool operator==(const Linkage&) const = default;
};

// What tells the programs of one spec apart, beside their architectures.
struct Numerics {
  std::string precision;
  ElementType dtype = ElementType::kFp32;
  MemoryFormat memory_format = MemoryFormat::kContiguous;

  std::string text() const;  // "tf32", or "bf16 tensors, channels_last"
};

struct Program {
  std::string name;
  std::string architecture;    // as compiled: "sm_90a", "sm_80"
  std::string precision;       // of its fp32 layers: "tf32", "fp32", "fp16" or "bf16"
  int min_driver_version = 0;  // as cuDriverGetVersion gives it: 13000 for CUDA 13.0

  int64_t batch = 1;  // that it was built for
  std::optional<FixedBatch> fixed_batch;
  int64_t max_batch = std::numeric_limits<int32_t>::max();  // that the kernels' indices can hold

  std::vector<Module> modules;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> weights;
  std::vector<TensorInfo> outputs;
  Affine workspace_bytes;
  int64_t packed_bytes = 0;

  // Run once for each weight set, at the program's own batch. They read the caller's weights and
  // write the packed arena, which they may also use as scratch; they touch nothing else.
  std::vector<Launch> bind_launches;
  // Run on every call, in order. They may read weights and the packed arena, but write neither.
  std::vector<Launch> launches;

  std::optional<MergedBinds> merged_binds;  // run in place of the bind launches
  std::optional<Linkage> linkage;           // if it has several steps

  // Programs with equal digests compute the same, each for any batch.
  std::optional<std::string> chain_digest;
  std::optional<Evidence> evidence;  // as of when its file was written

  // One of this program's tensors, in a launch with another batch. Sizes saturate, and `shape_at`
  // then throws InputError.
  int64_t size_at(const TensorInfo& tensor, int axis, int64_t launch_batch) const;
  Shape shape_at(const TensorInfo& tensor, int64_t launch_batch) const;
  int64_t bytes_at(const TensorInfo& tensor, int64_t launch_batch) const;

  int64_t kernel_count() const;                // that one call queues, with each pass
  bool is_read_by_launches(int weight) const;  // as it is, so that a weight set keeps a copy

  ElementType dtype() const;  // of its first input or weight that holds floats
  // That of the first input or output for which the formats differ, if there is one.
  std::optional<MemoryFormat> memory_format() const;
  Numerics numerics() const;

  // Throws InputError, with the reason, unless the program takes this batch.
  void check_batch(int64_t launch_batch) const;

  bool operator==(const Program&) const = default;
};

// Calls `visit` with each pointer among a launch's arguments, those of its tensor maps too.
void for_each_pointer(auto& launch, const auto& visit) {
  for (auto& argument : launch.arguments) {
    if (auto* pointer = std::get_if<Pointer>(&argument)) visit(*pointer);
    if (auto* map = std::get_if<TensorMap>(&argument)) visit(map->base);
  }
}

// Whether a GPU of this compute capability (90 for sm_90) runs cubins of the architecture.
bool runs_on(std::string_view architecture, int compute_capability);

// The first thing that is wrong with a program: an index, an offset or a size out of range.
std::optional<std::string> find_defect(const Program& program);

}  // namespace kgen::runtime
