// The .safetensors format: the length of a JSON header, the header, then the tensors' bytes.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/program/program.h"
#include "runtime/tensor_io/stored_tensor.h"
#include "runtime/tensor_io/strict_json.h"
#include "runtime/tensor_io/tensor_files.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/files.h"
#include "support/json.h"
#include "support/spelling.h"
#include "support/text.h"

namespace kgen::runtime {
namespace {

using nlohmann::json;

constexpr size_t kHeaderOffset = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr std::string_view kMetadataKey = "__metadata__";

std::optional<NumberFormat> format_of(std::string_view type) {
  using enum NumberFormat::Kind;
  constexpr std::pair<std::string_view, NumberFormat> kFormats[] = {
      {"F16", {kFloat, 2}},    {"BF16", {kBfloat, 2}},  {"F32", {kFloat, 4}},
      {"F64", {kFloat, 8}},    {"I8", {kSigned, 1}},    {"I16", {kSigned, 2}},
      {"I32", {kSigned, 4}},   {"I64", {kSigned, 8}},   {"U8", {kUnsigned, 1}},
      {"U16", {kUnsigned, 2}}, {"U32", {kUnsigned, 4}}, {"U64", {kUnsigned, 8}},
      {"BOOL", {kUnsigned, 1}}};
  for (const auto& [name, format] : kFormats) {
    if (name == type) return format;
  }
  return std::nullopt;
}

std::optional<Shape> sizes_at(const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  Shape sizes;
  for (const json& size : *list) {
    if (!size.is_number_unsigned() || !std::in_range<int64_t>(size.get<uint64_t>())) {
      return std::nullopt;
    }
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

StoredTensor parse_entry(const std::string& name, const json& entry, std::string_view data,
                         const std::string& file) {
  const auto error = [&](std::string_view problem) {
    return InputError({file}, kgen::format("tensor '{}' {}; copy or save the file again",
                                           escaped(name), problem));
  };
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) throw error("has no dtype");
  const auto shape = sizes_at(entry, "shape");
  if (!shape) throw error("has no valid shape");
  const auto offsets = sizes_at(entry, "data_offsets");
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
    throw error("has no valid data_offsets");
  }
  if (offsets->back() > std::ssize(data)) {
    throw error(kgen::format("is cut short by {} bytes", offsets->back() - std::ssize(data)));
  }

  StoredTensor tensor{.file = file,
                      .name = name,
                      .type_name = type->get<std::string>(),
                      .shape = *shape,
                      .bytes = data.substr(offsets->front(), offsets->back() - offsets->front())};
  tensor.format = format_of(tensor.type_name);
  if (tensor.format && stored_bytes(*tensor.format, *shape) != std::ssize(tensor.bytes)) {
    throw error(kgen::format("has {} bytes, which do not make {} of shape {}", tensor.bytes.size(),
                             tensor.type_name, shape_text(*shape)));
  }
  return tensor;
}

// The format asks that each byte of the data belong to exactly one tensor.
void check_coverage(const std::vector<StoredTensor>& tensors, std::string_view data,
                    const std::string& file) {
  const auto error = [&](const std::string& problem) {
    return InputError({file}, escaped(problem) + ", which the format forbids; save the file again");
  };
  std::vector<const StoredTensor*> in_order;
  for (const StoredTensor& tensor : tensors) in_order.push_back(&tensor);
  std::ranges::stable_sort(in_order, {}, [](const StoredTensor* tensor) {
    return std::pair(tensor->bytes.begin(), tensor->bytes.end());
  });
  const char* covered = data.begin();
  for (size_t i = 0; i < in_order.size(); covered = in_order[i++]->bytes.end()) {
    const StoredTensor& tensor = *in_order[i];
    if (tensor.bytes.begin() < covered) {
      throw error(
          kgen::format("tensors '{}' and '{}' overlap", in_order[i - 1]->name, tensor.name));
    }
    if (tensor.bytes.begin() > covered) {
      throw error(kgen::format("a gap of {} lies before tensor '{}'",
                               counted(tensor.bytes.begin() - covered, "byte"), tensor.name));
    }
  }
  if (covered != data.end()) {
    throw error(kgen::format("the file goes on for {} after its last tensor",
                             counted(data.end() - covered, "byte")));
  }
}

bool is_object_of_strings(const json& value) {
  return value.is_object() &&
         std::all_of(value.begin(), value.end(), std::mem_fn(&json::is_string));
}

}  // namespace

std::vector<StoredTensor> parse_safetensors(std::string_view bytes, const std::string& file) {
  if (bytes.size() <= kHeaderOffset || load_bytes<uint64_t>(bytes) > kMaxHeaderBytes) {
    throw InputError({file}, "this is neither a .safetensors nor an .npy file; save it as one");
  }
  const auto header_bytes = load_bytes<uint64_t>(bytes);
  if (header_bytes > bytes.size() - kHeaderOffset) {
    throw InputError({file}, "the file is cut short inside its header; copy it again");
  }

  const json header =
      parse_json_object(bytes.substr(kHeaderOffset, header_bytes), "the header", file);
  const std::string_view data = bytes.substr(kHeaderOffset + header_bytes);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.get_ref<const json::object_t&>()) {
    if (name != kMetadataKey) {
      tensors.push_back(parse_entry(name, entry, data, file));
    } else if (!entry.is_null() && !is_object_of_strings(entry)) {
      throw InputError({file}, "the format allows only text in __metadata__; save the file again");
    }
  }
  check_coverage(tensors, data, file);
  return tensors;
}

std::map<std::string, std::string> parse_shard_index(std::string_view text,
                                                     const std::string& file) {
  const json index = parse_json_object(text, "the index", file);
  const auto map = index.find("weight_map");
  if (map == index.end() || !is_object_of_strings(*map)) {
    throw InputError({file},
                     "this JSON has no weight_map from tensors to files; give a "
                     ".safetensors file, or the index.json of a sharded checkpoint");
  }
  std::map<std::string, std::string> shards;
  for (const auto& [name, value] : map->get_ref<const json::object_t&>()) {
    const auto shard = std::filesystem::path(value.get<std::string>()).lexically_normal();
    if (shard.empty() || shard.is_absolute() || *shard.begin() == "..") {
      throw InputError({file}, kgen::format("the shard '{}' is outside the index's folder; name "
                                            "such a file by itself",
                                            escaped(shard.string())));
    }
    shards[name] = std::filesystem::path(file).parent_path() / shard;
  }
  return shards;
}

void write_safetensors(const std::filesystem::path& path, std::span<const HostTensor> tensors) {
  json entries = json::object();
  // In the order of ElementType.
  constexpr const char* kTypeNames[] = {"F32", "F16", "BF16", "I64", "I32", "BOOL"};
  std::vector<std::string> data;
  size_t offset = 0;
  for (const HostTensor& tensor : tensors) {
    KGEN_CHECK(element_count(tensor.shape) == std::ssize(tensor.values),
               "tensor {} has {} values for shape {}", tensor.name, tensor.values.size(),
               shape_text(tensor.shape));
    if (tensor.name == kMetadataKey || entries.contains(tensor.name)) {
      throw InputError({path},
                       kgen::format("the name '{}' is taken; rename that output", tensor.name));
    }
    const size_t bytes = data.emplace_back(encode_elements(tensor.values, tensor.type)).size();
    entries[tensor.name] = {{"dtype", kTypeNames[static_cast<int>(tensor.type)]},
                            {"shape", tensor.shape},
                            {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }

  std::string header = json_text(entries);
  const uint64_t header_bytes = (header.size() + 7) / 8 * 8;  // so that the data are aligned
  header.resize(header_bytes, ' ');
  std::vector<std::string_view> pieces = {bytes_of(header_bytes), header};
  pieces.insert(pieces.end(), data.begin(), data.end());
  write_file_atomically(path, pieces);
}

}  // namespace kgen::runtime
