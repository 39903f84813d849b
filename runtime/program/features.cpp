#include "runtime/program/features.h"

#include <variant>

namespace kgen::runtime {
namespace {

// The others are the names of the types beside fp32.
constexpr const char* kChannelsLast = "channels_last";
constexpr const char* kClusters = "clusters";
constexpr const char* kIm2col = "im2col";
constexpr const char* kPasses = "passes";

class Features {
 public:
  void add(ElementType type) {
    if (type != ElementType::kFp32) found.emplace(name_of(type));
  }

  void add(const TensorInfo& tensor) {
    add(tensor.type);
    if (tensor.format() == MemoryFormat::kChannelsLast) found.insert(kChannelsLast);
  }

  void add(const Launch& launch) {
    if (launch.cluster_blocks) found.insert(kClusters);
    if (launch.passes) found.insert(kPasses);
    for (const Argument& argument : launch.arguments) {
      const auto* map = std::get_if<TensorMap>(&argument);
      if (map) add(map->element_type());
      if (map && map->im2col) found.insert(kIm2col);
    }
  }

  void add(const LinkedSegment& segment) {
    add_all(segment.inputs, segment.weights, segment.outputs);
  }

  void add_all(const auto&... lists) {
    const auto add_each = [&](const auto& list) {
      for (const auto& item : list) add(item);
    };
    (add_each(lists), ...);
  }

  std::set<std::string> found;
};

}  // namespace

std::set<std::string> features_of(const Program& program) {
  Features features;
  features.add_all(program.inputs, program.weights, program.outputs, program.bind_launches,
                   program.launches);
  if (program.linkage) features.add_all(program.linkage->segments);
  return features.found;
}

bool is_known_feature(std::string_view feature) {
  return feature == kChannelsLast || feature == kClusters || feature == kIm2col ||
         feature == kPasses || find_element_type(feature).has_value();
}

}  // namespace kgen::runtime
