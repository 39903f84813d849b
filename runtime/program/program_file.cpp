#include "runtime/program/program_file.h"

#include <array>
#include <concepts>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <utility>

#include "runtime/program/features.h"
#include "support/files.h"
#include "support/json.h"
#include "support/json_integer.h"
#include "support/nesting.h"

namespace kgen::runtime {
namespace {

using nlohmann::json;

// A member that older readers may ignore can be added to any version. Version 2 adds `requires`,
// the features that they may not; a file without any is written as version 1.
constexpr ContainerFormat kFormat{"KGENPROG", 2, "program file"};
constexpr ContainerFormat kFirstFormat{kFormat.magic, 1, kFormat.noun};

// The format itself: the stored name of each member, for writing and for reading alike.

void members(Is<Affine> auto& affine, auto&& visit) {
  visit("fixed", affine.fixed);
  visit("per_sample", affine.per_sample);
}

void members(Is<TensorInfo::Window> auto& window, auto&& visit) {
  visit("axis", window.axis);
  visit("start", window.start);
  visit("size", window.size);
}

void members(Is<TensorInfo> auto& tensor, auto&& visit) {
  visit("name", tensor.name);
  visit("type", tensor.type);
  visit("shape", tensor.shape);
  visit("strides", tensor.strides);
  visit("alignment_bytes", tensor.alignment_bytes);
  visit("batch_axis", tensor.batch_axis);
  visit("window", tensor.window);
}

// A module's code is not text. It goes into a section, and the description holds that one's index.
template <typename String>
struct InSection {
  String& bytes;
};

void members(Is<Module> auto& module, auto&& visit) {
  using Code = InSection<std::remove_reference_t<decltype((module.cubin))>>;
  Code cubin{module.cubin};
  Code ptx{module.ptx};
  visit("name", module.name);
  visit("cubin", cubin);
  visit("ptx", ptx);
}

void members(Is<Pointer> auto& pointer, auto&& visit) {
  visit("space", pointer.space);
  visit("index", pointer.index);
  visit("offset_bytes", pointer.offset_bytes);
}

void members(Is<BatchSize> auto&, auto&&) {}
void members(Is<PassNumber> auto&, auto&&) {}

void members(Is<TensorMap::Im2col> auto& windows, auto&& visit) {
  visit("lower", windows.lower);
  visit("upper", windows.upper);
  visit("steps", windows.steps);
}

void members(Is<TensorMap> auto& map, auto&& visit) {
  visit("base", map.base);
  visit("type", map.type);
  visit("sizes", map.sizes);
  visit("strides_bytes", map.strides_bytes);
  visit("box", map.box);
  visit("swizzle_bytes", map.swizzle_bytes);
  visit("l2_promotion_bytes", map.l2_promotion_bytes);
  visit("im2col", map.im2col);
}

void members(Is<Grid> auto& grid, auto&& visit) {
  visit("work_items", grid.work_items);
  visit("items_per_group", grid.items_per_group);
  visit("blocks_per_group", grid.blocks_per_group);
  visit("persistent", grid.persistent);
  visit("turns_per_set", grid.turns_per_set);
}

void members(Is<BindCode> auto& code, auto&& visit) {
  visit("source", code.source);
  visit("stage", code.stage);
}

void members(Is<Launch> auto& launch, auto&& visit) {
  visit("module", launch.module);
  visit("kernel", launch.kernel);
  visit("product", launch.product);
  visit("registers", launch.registers);
  visit("threads", launch.threads);
  visit("dynamic_shared_bytes", launch.dynamic_shared_bytes);
  visit("grid", launch.grid);
  visit("arguments", launch.arguments);
  visit("awaits_earlier", launch.awaits_earlier);
  visit("cluster_blocks", launch.cluster_blocks);
  visit("passes", launch.passes);
  visit("bind_code", launch.bind_code);
}

void members(Is<MergedBinds::Launch> auto& launch, auto&& visit) {
  visit("kernel", launch.kernel);
  visit("threads", launch.threads);
  visit("blocks", launch.blocks);
  visit("addresses", launch.addresses);
}

void members(Is<MergedBinds> auto& merged, auto&& visit) {
  visit("module", merged.module);
  visit("launches", merged.launches);
}

void members(Is<FixedBatch> auto& fixed, auto&& visit) {
  visit("reason", fixed.reason);
  visit("op_index", fixed.op_index);
}

void members(Is<LinkedSegment> auto& segment, auto&& visit) {
  visit("inputs", segment.inputs);
  visit("weights", segment.weights);
  visit("outputs", segment.outputs);
  visit("max_batch", segment.max_batch);
  visit("workspace_bytes", segment.workspace_bytes);
  visit("packed_bytes", segment.packed_bytes);
  visit("bind_launch_count", segment.bind_launch_count);
  visit("launch_count", segment.launch_count);
  visit("pointers", segment.pointers);
}

void members(Is<Step> auto& step, auto&& visit) {
  visit("layer", step.layer);
  visit("segment", step.segment);
  visit("inputs", step.inputs);
  visit("weights", step.weights);
  visit("outputs", step.outputs);
}

void members(Is<Linkage> auto& linkage, auto&& visit) {
  visit("segments", linkage.segments);
  visit("steps", linkage.steps);
  visit("passed_bytes", linkage.passed_bytes);
}

void members(Is<Program> auto& program, auto&& visit) {
  visit("name", program.name);
  visit("architecture", program.architecture);
  visit("precision", program.precision);
  visit("min_driver_version", program.min_driver_version);
  visit("batch", program.batch);
  visit("fixed_batch", program.fixed_batch);
  visit("max_batch", program.max_batch);
  visit("modules", program.modules);
  visit("inputs", program.inputs);
  visit("weights", program.weights);
  visit("outputs", program.outputs);
  visit("workspace_bytes", program.workspace_bytes);
  visit("packed_bytes", program.packed_bytes);
  visit("bind_launches", program.bind_launches);
  visit("launches", program.launches);
  visit("merged_binds", program.merged_binds);
  visit("linkage", program.linkage);
  visit("chain_digest", program.chain_digest);
  visit("evidence", program.evidence);
}

// In the order of the enumerators, and of Argument's alternatives.
constexpr auto words(ElementType) {
  return std::array{"float32", "float16", "bfloat16", "int64", "int32", "bool"};
}
constexpr auto words(TensorMap::Type) {
  return std::array{"float32", "tfloat32", "float16", "bfloat16"};
}
constexpr auto words(Product) { return std::array{"none", "ffma", "mma", "wgmma"}; }
constexpr auto words(Space) {
  return std::array{"input", "weight", "output", "workspace", "packed", "copy"};
}
constexpr auto words(Evidence) { return std::array{"estimated", "checked", "measured"}; }
constexpr std::array kArgumentKinds{"pointer", "batch", "tensor_map", "pass"};

class Writer {
 public:
  explicit Writer(std::vector<std::string_view>& sections) : sections_(sections) {}

  template <typename T>
  json write(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return words(value).at(static_cast<size_t>(value));
    } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else {
      json object = json::object();
      members(value, [&](const char* key, const auto& member) { object[key] = write(member); });
      return object;
    }
  }

  template <typename T>
  json write(const std::optional<T>& value) {
    return value ? write(*value) : json();
  }

  template <typename T>
  json write(const std::vector<T>& values) {
    json array = json::array();
    for (const T& value : values) array.push_back(write(value));
    return array;
  }

  json write(const Argument& argument) {
    json object = std::visit([&](const auto& value) { return write(value); }, argument);
    object["kind"] = kArgumentKinds.at(argument.index());
    return object;
  }

  json write(const InSection<const std::string>& code) {
    sections_.push_back(code.bytes);
    return sections_.size() - 1;
  }

 private:
  std::vector<std::string_view>& sections_;
};

// Throws json::exception or std::out_of_range where the description breaks the format.
class Reader {
 public:
  explicit Reader(const std::vector<std::string_view>& sections) : sections_(sections) {}

  template <typename T>
  void read(const json& node, T& value) const {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(index_of(node, words(value)));
    } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::string>) {
      node.get_to(value);
    } else if constexpr (std::is_integral_v<T>) {
      value = json_integer<T>(node);
    } else {
      members(value, [&](const char* key, auto& member) {
        // An optional member may be absent, which is how the format grows.
        constexpr bool kIsOptional = requires { member.has_value(); };
        if (!kIsOptional || node.contains(key)) read(node.at(key), member);
      });
    }
  }

  template <typename T>
  void read(const json& node, std::optional<T>& value) const {
    if (!node.is_null()) read(node, value.emplace(T{}));
  }

  template <typename T>
  void read(const json& node, std::vector<T>& values) const {
    for (const json& item : node.get_ref<const json::array_t&>()) read(item, values.emplace_back());
  }

  void read(const json& node, Argument& argument) const {
    const Argument blanks[] = {Pointer{}, BatchSize{}, TensorMap{}, PassNumber{}};
    argument = blanks[index_of(node.at("kind"), kArgumentKinds)];
    std::visit([&](auto& value) { read(node, value); }, argument);
  }

  void read(const json& node, InSection<std::string>& code) const {
    size_t index = 0;
    read(node, index);
    if (index >= sections_.size()) throw std::out_of_range("a module's section is missing");
    code.bytes = sections_[index];
  }

 private:
  static size_t index_of(const json& node, std::span<const char* const> known) {
    const auto& word = node.get_ref<const std::string&>();
    for (size_t index = 0; index < known.size(); ++index) {
      if (word == known[index]) return index;
    }
    throw std::out_of_range(kgen::format("'{}' is none of {}", word, join(known, ", ")));
  }

  const std::vector<std::string_view>& sections_;
};

}  // namespace

std::string encode_programs(std::span<const Program> programs) {
  std::vector<std::string_view> sections(1);  // the first is the description
  Writer writer(sections);
  json list = json::array();
  std::set<std::string> features;
  for (const Program& program : programs) {
    const auto defect = find_defect(program);
    KGEN_CHECK(!defect, "program {} has a defect: {}", program.name, *defect);
    list.push_back(writer.write(program));
    features.merge(features_of(program));
  }
  json object = json::object({{"programs", std::move(list)}});
  if (!features.empty()) object["requires"] = features;
  const std::string description = json_text(object);
  sections.front() = description;
  return pack_container(features.empty() ? kFirstFormat : kFormat, sections);
}

std::vector<Program> decode_programs(std::string_view bytes, const std::string& origin) {
  const std::vector<std::string_view> sections = unpack_container(kFormat, bytes, origin);
  if (sections.empty()) throw damage_in(kFormat, origin, "it has no description");
  if (nests_too_deeply(sections.front())) throw damage_in(kFormat, origin, "it nests too deeply");
  std::vector<Program> programs;
  try {
    const json description = json::parse(sections.front());
    for (const std::string& feature : description.value("requires", std::vector<std::string>())) {
      if (is_known_feature(feature)) continue;
      throw NewerFormatError(kgen::format(
          "{}: this program file requires '{}', which this kgen does not know; upgrade kgen",
          origin, feature));
    }
    Reader(sections).read(description.at("programs"), programs);
  } catch (const json::exception& error) {
    throw damage_in(kFormat, origin, error.what());
  } catch (const std::out_of_range& error) {
    throw damage_in(kFormat, origin, error.what());
  }
  for (const Program& program : programs) {
    if (const auto defect = find_defect(program)) throw damage_in(kFormat, origin, *defect);
  }
  return programs;
}

void write_program_file(const std::filesystem::path& path, std::span<const Program> programs) {
  write_file_atomically(path, encode_programs(programs));
}

std::vector<Program> read_program_file(const std::filesystem::path& path) {
  return decode_programs(read_file(path), path.string());
}

}  // namespace kgen::runtime
