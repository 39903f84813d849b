#include "compiler/spec/spec.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <cmath>

#include "compiler/spec/document.h"
#include "compiler/spec/limits.h"
#include "compiler/spec/names.h"
#include "compiler/spec/slips.h"
#include "compiler/spec/source_text.h"
#include "ir/print.h"
#include "support/files.h"

namespace kgen::compiler {
namespace {

constexpr int64_t kFormatVersion = 1;

// A map with a known set of keys. One without a value counts as absent.
class Fields {
 public:
  Fields(const Value& map, std::string_view what, const std::vector<std::string>& keys)
      : map_(map), what_(what) {
    for (const Entry& entry : map.as_map(what)) {
      if (std::ranges::count(keys, entry.key.text) == 0) fail_unknown_key(entry.key, "key", keys);
    }
  }

  const Value* find(std::string_view key) const {
    for (const Entry& entry : map_.entries) {
      if (entry.key.text == key && !entry.value.is(Value::Kind::kNull)) return &entry.value;
    }
    return nullptr;
  }

  const Value& require(std::string_view key, std::string_view example) const {
    if (const Value* value = find(key)) return *value;
    map_.fail(kgen::format("{} needs '{}', as in `{}: {}`", what_, key, key, example));
  }

 private:
  const Value& map_;
  std::string_view what_;
};

ir::Precision read_precision(const Value& value) {
  const std::string word = llvm::StringRef(value.as_text("precision")).lower();
  if (const auto precision = ir::find_precision(word)) return *precision;
  value.fail(kgen::format("precision must be tf32, fp32, fp16 or bf16, not {}", quote(value.text)));
}

ElementType read_float_dtype(const Value& value) {
  if (const auto type = find_float_type(llvm::StringRef(value.as_text("dtype")).lower()))
    return *type;
  value.fail(kgen::format("dtype must be fp32, fp16 or bf16, not {}", quote(value.text)) +
             (find_element_type(value.text)
                  ? "; give this type to a tensor, as in `ids: {shape: [8, 77], dtype: int64}`"
                  : ""));
}

MemoryFormat read_memory_format(const Value& value) {
  if (const auto format = find_memory_format(value.as_text("memory_format"))) return *format;
  value.fail(
      kgen::format("memory_format must be contiguous or channels_last, not {}", quote(value.text)));
}

// Other tools mark a free batch with -1, None or a name.
void refuse_free_batch(const Value& size) {
  const bool is_name = !size.text.empty() && !size.is_number() && !llvm::isDigit(size.text[0]);
  if (!is_name && !size.is_none() && size.text != "-1") return;
  size.fail(
      kgen::format("the batch must be a number{}; write the one to tune for, such as 8, and "
                   "any batch runs",
                   size.text.empty() ? "" : " above 0, not " + quote(size.text)));
}

ir::Shape read_shape(const Value& value, bool has_batch = false) {
  if (value.is(Value::Kind::kScalar) && !value.text.starts_with('(') && !value.is_number()) {
    value.fail(kgen::format("a shape is a list such as [8, 3, 32, 32], not {}", quote(value.text)));
  }
  ir::Shape shape;
  for (const Value& item : value.as_list("a shape")) {
    if (has_batch && shape.empty()) refuse_free_batch(item);
    shape.push_back(item.as_integer("a size"));
    if (shape.back() < 1)
      item.fail(kgen::format("a size must be at least 1, not {}", shape.back()));
  }
  check_rank(shape.size(), value.where);
  check_elements(shape, value.where);
  return shape;
}

TensorDeclaration read_tensor(const Value& name, const Value& value, bool has_batch) {
  if (!value.is(Value::Kind::kMap)) return {name.text, read_shape(value, has_batch), name.where};
  const Fields fields(value, "a tensor", {"shape", "dtype", "memory_format"});
  TensorDeclaration tensor{name.text, {}, name.where};
  if (const Value* dtype = fields.find("dtype")) tensor.dtype = read_dtype(*dtype);
  tensor.shape = read_shape(fields.require("shape", "[8, 3, 32, 32]"), has_batch);
  if (const Value* format = fields.find("memory_format")) {
    tensor.memory_format = read_memory_format(*format);
    check_memory_format(*tensor.memory_format, tensor.shape, format->where);
  }
  return tensor;
}

OutputDeclaration read_output(const Value& value) {
  if (!value.is(Value::Kind::kMap)) return {value};
  const Fields fields(value, "an output", {"name", "memory_format"});
  OutputDeclaration output{fields.require("name", "y")};
  if (const Value* format = fields.find("memory_format"))
    output.memory_format = read_memory_format(*format);
  return output;
}

std::vector<TensorDeclaration> read_tensors(const Value& value, std::string_view what) {
  std::vector<TensorDeclaration> tensors;
  for (const auto& [key, shape] : value.as_map(what)) {
    if (read_name(key, "a tensor's name").empty()) key.fail("a tensor needs a name");
    tensors.push_back(read_tensor(key, shape, what == "inputs"));
  }
  return tensors;
}

SpecOp read_op(const Value& item) {
  if (item.is(Value::Kind::kScalar))
    return {item.as_line("an op"), item.where, {.where = item.where}};
  if (item.entries.empty()) item.fail("an op is written `op`, `op: value` or `op: {arguments}`");
  const auto& [key, arguments] = item.entries.front();
  if (item.entries.size() > 1) {
    const Value& second = item.entries[1].key;
    second.fail(
        kgen::format("one item holds both {0} and {1}; indent {1} further if it is an "
                     "argument, or start it with `- ` if it is the next op",
                     quote(key.text), quote(second.text)));
  }
  return {key.text, key.where, arguments};
}

std::vector<SpecOp> read_ops(const Value& value) {
  if (value.items.empty()) value.fail("ops must be a list of at least one op, each after `- `");
  if (value.items.size() > kMaxOps) {
    value.items[kMaxOps].fail(kgen::format("a chain has at most {} ops", kMaxOps));
  }
  std::vector<SpecOp> ops;
  for (const Value& item : value.items) ops.push_back(read_op(item));
  return ops;
}

PublishedTime read_published_time(const Value& value) {
  const Fields fields(value, "a baseline",
                      {"implementation", "gpu", "input_shape", "precision", "mean_ms", "source"});
  const Value& mean_ms = fields.require("mean_ms", "2.79");
  PublishedTime baseline{
      .implementation = fields.require("implementation", "torch.compile").as_text("implementation"),
      .gpu = fields.require("gpu", "H100 SXM").as_text("gpu"),
      .input_shape = read_shape(fields.require("input_shape", "[8, 3, 32, 32]")),
      .precision = read_precision(fields.require("precision", "tf32")),
      .mean_ms = mean_ms.as_number("mean_ms"),
      .source = fields.require("source", "KernelBench").as_text("source")};
  if (!std::isfinite(baseline.mean_ms) || baseline.mean_ms <= 0) {
    mean_ms.fail("mean_ms must be a positive time");
  }
  return baseline;
}

// Comes before all else, since a later version may have other keys.
void check_version(const Value& document) {
  for (const auto& [key, value] : document.entries) {
    if (key.text != "version" || value.as_integer("version") == kFormatVersion) continue;
    value.fail(
        kgen::format("this kgen reads specs of version {}, not {}; change the version or "
                     "update kgen",
                     kFormatVersion, value.text));
  }
}

Spec spec_in(const std::string& text, const std::string& file) {
  const Value document = parse_document(text, file);
  if (document.is(Value::Kind::kNull)) document.fail("the spec is empty; it needs inputs and ops");
  check_version(document);
  const Fields fields(document, "a spec",
                      {"version", "name", "description", "inputs", "params", "precision", "dtype",
                       "memory_format", "ops", "outputs", "baselines"});

  Spec spec{file, text};
  name_spec(spec, fields.find("name"));
  if (const Value* value = fields.find("description")) {
    spec.description = value->as_text("description");
  }
  if (const Value* value = fields.find("precision")) spec.precision = read_precision(*value);

  if (const Value* value = fields.find("dtype"))
    spec.dtype = spec.written_dtype = read_float_dtype(*value);
  if (const Value* value = fields.find("memory_format"))
    spec.memory_format = read_memory_format(*value);
  const Value& inputs = fields.require("inputs", "{x: [8, 3, 32, 32]}");
  spec.inputs = read_tensors(inputs, "inputs");
  if (spec.inputs.empty()) inputs.fail("a spec needs an input, as in `x: [8, 3, 32, 32]`");
  if (const Value* value = fields.find("params")) spec.params = read_tensors(*value, "params");

  spec.ops = read_ops(fields.require("ops", "[relu]"));
  if (const Value* value = fields.find("outputs")) {
    for (const Value& item : value->as_list("outputs")) spec.outputs.push_back(read_output(item));
  }
  if (const Value* value = fields.find("baselines")) {
    for (const Value& item : value->as_list("baselines")) {
      spec.baselines.push_back(read_published_time(item));
    }
  }
  return spec;
}

}  // namespace

Spec with_overrides(Spec spec, const Overrides& overrides) {
  const auto replace = [&](auto& own, const auto& given) {
    if (!given || *given == own) return;
    own = *given;
    spec.variation += kgen::format("-{}", name_of(own));
  };
  spec.precision = overrides.precision.value_or(spec.precision);
  replace(spec.dtype, overrides.dtype);
  replace(spec.memory_format, overrides.memory_format);
  return spec;
}

ElementType read_dtype(const Value& value) {
  const std::string word = llvm::StringRef(value.as_text("dtype")).lower();
  if (const auto type = find_element_type(word)) return *type;
  value.fail(kgen::format("dtype must be fp32, fp16, bf16, int64, int32 or bool, not {}",
                          quote(value.text)));
}

Spec read_spec(const std::filesystem::path& path) {
  const std::string extension = llvm::StringRef(path.extension().string()).lower();
  if (extension == ".onnx" || extension == ".pt2") {
    throw InputError(
        {path.string()},
        "this is a model, not a spec; `kgen import MODEL --out FOLDER` writes its spec");
  }
  return parse_spec(FileContent(path, kMaxSpecBytes).bytes(), path.string());
}

Spec parse_spec(std::string_view bytes, const std::string& file) {
  const std::string text = source_text(bytes, file);
  try {
    return spec_in(text, file);
  } catch (const InputError& refusal) {
    throw true_cause(refusal, text, file, [&](const std::string& other) { spec_in(other, file); });
  }
}

}  // namespace kgen::compiler
