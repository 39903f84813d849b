// The rules that a program must keep before the runtime follows its indices and offsets.
#include <algorithm>
#include <bit>
#include <set>

#include "runtime/program/program.h"
#include "support/format.h"

namespace kgen::runtime {
namespace {

// With every stored number below kLargest and strides below 2^40, no sum here overflows a Wide.
using Wide = __int128;
constexpr int64_t kLargest = int64_t{1} << 50;
constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();
constexpr int64_t kLeastAlignmentBytes = 4;

// The limits of cuLaunchKernel and cuTensorMapEncodeTiled.
constexpr int kMaxThreads = 1024;
constexpr int kMaxWindowStep = 8;
constexpr int kMaxRegisters = 255;
constexpr int kMaxBoxSize = 256;
constexpr int64_t kMapAlignmentBytes = 16;
constexpr int64_t kMaxMapStrideBytes = (int64_t{1} << 40) - 1;

struct Defect {
  std::string text;
};

class Inspector {
 public:
  explicit Inspector(const Program& program) : program_(program) {}

  void inspect() {
    place_ = "the program";
    require_range("max_batch", program_.max_batch, 1, kMaxInt32);
    require_range("batch", program_.batch, 1, program_.max_batch);
    require_affine("workspace_bytes", program_.workspace_bytes, 0);
    require_range("packed_bytes", program_.packed_bytes, 0, kLargest);
    inspect_tensors("input", program_.inputs);
    inspect_tensors("weight", program_.weights);
    inspect_tensors("output", program_.outputs);
    for (const Launch& launch : program_.launches) inspect_launch(launch);
    if (program_.linkage) inspect_linkage(*program_.linkage);
    binding_ = true;
    for (const Launch& launch : program_.bind_launches) inspect_launch(launch);
    if (program_.merged_binds) inspect_merged(*program_.merged_binds);
  }

 private:
  void require(bool holds, std::string_view problem) const {
    if (!holds) throw Defect{kgen::format("{}: {}", place_, problem)};
  }

  void require_range(std::string_view what, int64_t value, int64_t least, int64_t most) const {
    if (value < least || value > most) {
      require(false, kgen::format("{} is {}, outside {} to {}", what, value, least, most));
    }
  }

  void require_affine(std::string_view what, const Affine& number, int64_t least) const {
    require_range(what, number.per_sample, 0, kLargest);
    require_range(what, number.fixed, -kLargest, kLargest);
    require_range(what, number.at(least_batch()), least, std::numeric_limits<int64_t>::max());
  }

  bool has_one_batch() const { return binding_ || program_.fixed_batch; }
  int64_t least_batch() const { return has_one_batch() ? program_.batch : 1; }
  int64_t most_batch() const { return has_one_batch() ? program_.batch : program_.max_batch; }

  static Wide exactly(const Affine& number, int64_t batch) {
    return number.fixed + Wide{number.per_sample} * batch;
  }

  void inspect_tensors(std::string_view kind, const std::vector<TensorInfo>& tensors) {
    std::set<std::string_view> names;
    for (const TensorInfo& tensor : tensors) {
      place_ = kgen::format("{} '{}'", kind, tensor.name);
      require(names.insert(tensor.name).second, "its name is used twice");
      int64_t elements = 1;
      for (int64_t size : tensor.shape) {
        require_range("a size", size, 1, kLargest / elements);
        elements *= size;
      }
      require(tensor.strides == strides_in(tensor.format(), tensor.shape),
              "it is neither contiguous nor channels-last");
      require_range("alignment_bytes", tensor.alignment_bytes, kLeastAlignmentBytes,
                    kArenaAlignmentBytes);
      require(std::has_single_bit<uint64_t>(tensor.alignment_bytes),
              "its alignment is no power of two");
      if (const auto& window = tensor.window) {
        require_range("its window's axis", window->axis, 0, std::ssize(tensor.shape) - 1);
        require_range("its window's size", window->size, 1, tensor.shape[window->axis]);
        require_range("its window's start", window->start, 0,
                      tensor.shape[window->axis] - window->size);
      }
      if (!tensor.batch_axis) continue;
      require(*tensor.batch_axis == 0 || tensor.format() == MemoryFormat::kContiguous,
              "its samples are not outermost");
      require(kind != "weight", "it scales with the batch");
      require_range("batch_axis", *tensor.batch_axis, 0, std::ssize(tensor.shape) - 1);
      require(tensor.shape[*tensor.batch_axis] % program_.batch == 0,
              "its batch axis is no multiple of the batch");
    }
  }

  void inspect_launch(const Launch& launch) {
    place_ = "kernel " + launch.kernel;
    require_range("module", launch.module, 0, std::ssize(program_.modules) - 1);
    require_range("threads", launch.threads, 1, kMaxThreads);
    require_range("registers", launch.registers, 0, kMaxRegisters);
    require_range("dynamic_shared_bytes", launch.dynamic_shared_bytes, 0, kMaxInt32);
    require_affine("work_items", launch.grid.work_items, 1);
    require_range("items_per_group", launch.grid.items_per_group, 1, kLargest);
    require_range("turns_per_set", launch.grid.turns_per_set.value_or(1), 1, kMaxInt32);
    require_range("blocks_per_group", launch.grid.blocks_per_group, 1, kMaxInt32);
    require_range("passes", launch.passes.value_or(1), 1, Launch::kMaxPasses);
    require_range("the argument count", std::ssize(launch.arguments), 0, Launch::kMaxArguments);
    int maps = 0;
    for (size_t index = 0; index < launch.arguments.size(); ++index) {
      place_ = kgen::format("argument {} of kernel {}", index, launch.kernel);
      if (const auto* pointer = std::get_if<Pointer>(&launch.arguments[index])) {
        inspect_pointer(*pointer, kLeastAlignmentBytes);
      } else if (const auto* map = std::get_if<TensorMap>(&launch.arguments[index])) {
        require_range("the tensor map count", ++maps, 1, Launch::kMaxTensorMaps);
        inspect_map(*map);
      }
    }
  }

  void inspect_merged(const MergedBinds& merged) {
    for (const MergedBinds::Launch& launch : merged.launches) {
      place_ = "kernel " + launch.kernel;
      require_range("threads", launch.threads, 1, kMaxThreads);
      require_range("blocks", launch.blocks, 1, kMaxInt32);
      require_range("the address count", std::ssize(launch.addresses), 1,
                    MergedBinds::Launch::kMaxAddresses);
      for (Pointer pointer : launch.addresses) {
        if (pointer.space == Space::kCopy) pointer.space = Space::kWeight;
        inspect_pointer(pointer, kLeastAlignmentBytes);
      }
    }
  }

  void inspect_linkage(const Linkage& linkage) {
    place_ = "its linkage";
    require_affine("passed_bytes", linkage.passed_bytes, 0);
    for (const LinkedSegment& segment : linkage.segments) {
      require_affine("workspace_bytes", segment.workspace_bytes, 0);
      require_range("packed_bytes", segment.packed_bytes, 0, program_.packed_bytes);
      require_range("bind_launch_count", segment.bind_launch_count, 0, kMaxInt32);
      require_range("launch_count", segment.launch_count, 0, kMaxInt32);
    }
    Wide bind_launches = 0, launches = 0, packed_bytes = 0;
    std::set<int> segments_run;
    for (const Step& step : linkage.steps) {
      require_range("a step's segment", step.segment, 0, std::ssize(linkage.segments) - 1);
      const LinkedSegment& segment = linkage.segments[step.segment];
      segments_run.insert(step.segment);
      inspect_places(step.inputs, segment.inputs);
      inspect_places(step.weights, segment.weights);
      inspect_places(step.outputs, segment.outputs);
      bind_launches += segment.bind_launch_count;
      launches += segment.launch_count;
      packed_bytes += segment.packed_bytes;
    }
    require(!segments_run.empty() && segments_run.size() == linkage.segments.size(),
            "no step runs one of its segments");
    require(bind_launches == std::ssize(program_.bind_launches) &&
                launches == std::ssize(program_.launches) && packed_bytes <= program_.packed_bytes,
            "its steps do not add up to the program");
  }

  void inspect_places(const std::vector<Pointer>& places,
                      const std::vector<TensorInfo>& tensors) const {
    require(places.size() == tensors.size(), "a step lacks the place of a tensor");
    for (const Pointer& place : places) inspect_pointer(place, kLeastAlignmentBytes);
  }

  struct Region {
    Affine bytes;
    int64_t alignment_bytes;
  };

  Region tensor_region(const std::vector<TensorInfo>& tensors, int index) const {
    require_range("its tensor's index", index, 0, std::ssize(tensors) - 1);
    const TensorInfo& tensor = tensors[index];
    const int64_t bytes = program_.bytes_at(tensor, 1);
    return {tensor.batch_axis ? Affine{0, bytes} : Affine{bytes, 0}, tensor.alignment_bytes};
  }

  Region region_of(const Pointer& pointer) const {
    switch (pointer.space) {
      case Space::kInput: return tensor_region(program_.inputs, pointer.index);
      case Space::kWeight: return tensor_region(program_.weights, pointer.index);
      case Space::kOutput: return tensor_region(program_.outputs, pointer.index);
      case Space::kWorkspace: return {program_.workspace_bytes, kArenaAlignmentBytes};
      case Space::kCopy: require(false, "only a merged bind has the copies of weights"); break;
      case Space::kPacked: break;
    }
    return {{program_.packed_bytes, 0}, kArenaAlignmentBytes};
  }

  // Offsets and sizes are affine, so what holds at the least and the most batch holds between.
  void inspect_pointer(const Pointer& pointer, int64_t alignment_bytes) const {
    require(!binding_ || pointer.space == Space::kWeight || pointer.space == Space::kPacked,
            "binding has only the weights and the packed arena");
    const Affine& offset = pointer.offset_bytes;
    require_affine("its offset", offset, 0);
    const Region region = region_of(pointer);
    require(region.alignment_bytes % alignment_bytes == 0 && offset.fixed % alignment_bytes == 0 &&
                offset.per_sample % alignment_bytes == 0,
            kgen::format("it may not be aligned to {} bytes", alignment_bytes));
    for (int64_t batch : {least_batch(), most_batch()}) {
      require(exactly(offset, batch) <= exactly(region.bytes, batch), "it points past the end");
    }
  }

  void inspect_map(const TensorMap& map) const {
    inspect_pointer(map.base, kMapAlignmentBytes);
    require_range("its rank", std::ssize(map.sizes), 1, TensorMap::kMaxRank);
    require(map.box.size() == (map.im2col ? 2 : map.sizes.size()) &&
                map.strides_bytes.size() + 1 == map.sizes.size(),
            "its sizes, strides and box disagree in rank");
    if (const auto& windows = map.im2col) {
      for (const auto* values : {&windows->lower, &windows->upper, &windows->steps}) {
        require(!values->empty() && values->size() + 2 == map.sizes.size(),
                "its windows have another rank");
      }
      for (const int step : windows->steps) require_range("a step", step, 1, kMaxWindowStep);
    }
    for (const Affine& size : map.sizes) require_affine("a size", size, 1);
    for (int size : map.box) require_range("a box size", size, 1, kMaxBoxSize);
    for (int64_t stride : map.strides_bytes) {
      require_range("a stride", stride, 0, kMaxMapStrideBytes);
      require(stride % kMapAlignmentBytes == 0, "a stride is no multiple of 16 bytes");
    }
    const auto is_zero_or_span = [](int bytes, int least) {
      return bytes == 0 || bytes == least || bytes == 2 * least || bytes == 4 * least;
    };
    require(is_zero_or_span(map.swizzle_bytes, 32), "its swizzle is unknown");
    require(is_zero_or_span(map.l2_promotion_bytes, 64), "its L2 promotion is unknown");

    for (int64_t batch : {least_batch(), most_batch()}) {
      Wide end = exactly(map.base.offset_bytes, batch) +
                 exactly(map.sizes[0], batch) * element_bytes(map.element_type());
      for (size_t axis = 1; axis < map.sizes.size(); ++axis) {
        end += (exactly(map.sizes[axis], batch) - 1) * map.strides_bytes[axis - 1];
      }
      require(end <= exactly(region_of(map.base).bytes, batch), "its tensor runs past the end");
    }
  }

  const Program& program_;
  std::string place_;
  bool binding_ = false;
};

}  // namespace

std::optional<std::string> find_defect(const Program& program) {
  try {
    Inspector(program).inspect();
    return std::nullopt;
  } catch (const Defect& defect) {
    return defect.text;
  }
}

}  // namespace kgen::runtime
