// A workload spec, as docs/spec.md describes it. Reading checks its form; compiler/lowering/lower.h
// checks its ops and shapes. Both throw an InputError that names the place and the fix.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/spec/value.h"
#include "ir/graph.h"

namespace kgen::compiler {

// Someone else's published timing.
struct PublishedTime {
  std::string implementation;
  std::string gpu;
  ir::Shape input_shape;
  ir::Precision precision = ir::Precision::kTf32;
  double mean_ms = 0;
  std::string source;
};

struct TensorDeclaration {
  std::string name;
  ir::Shape shape;
  Location where;
  std::optional<ElementType> dtype;  // its own, in place of the spec's
  std::optional<MemoryFormat> memory_format;
};

struct OutputDeclaration {
  Value label;
  std::optional<MemoryFormat> memory_format;
};

// What a command puts in place of a spec's top-level keys.
struct Overrides {
  std::optional<ir::Precision> precision;
  std::optional<ElementType> dtype;
  std::optional<MemoryFormat> memory_format;
};

// One item of the chain.
struct SpecOp {
  std::string name;  // as the spec spells it
  Location where;
  Value arguments;  // a map, the first argument alone, or null
};

struct Spec {
  std::string file;  // as messages give it
  std::string text;  // all of it, as a `source_text`

  std::string name;
  // Of the files that are named after it. `a b.yaml` and `a+b.yaml` are both named a_b, so a name
  // that is not the whole stem of its file gets a hash of that stem.
  std::string file_stem;
  std::string former_file_stem;  // that older baselines are stored under

  std::string description;
  ir::Precision precision = ir::Precision::kTf32;
  ElementType dtype = ElementType::kFp32;                  // of inputs, params and weights
  ElementType written_dtype = ElementType::kFp32;          // before a command overrides it
  MemoryFormat memory_format = MemoryFormat::kContiguous;  // of inputs and outputs of 4 or 5 axes
  // Tells a type or a format that was overridden from the spec's own: "-bf16-channels_last".
  std::string variation;
  std::vector<TensorDeclaration> inputs;
  std::vector<TensorDeclaration> params;
  std::vector<SpecOp> ops;
  std::vector<OutputDeclaration> outputs;  // none for the last result alone
  std::vector<PublishedTime> baselines;
};

Spec with_overrides(Spec spec, const Overrides& overrides);

ElementType read_dtype(const Value& value);  // of any type

Spec read_spec(const std::filesystem::path& path);

// `file` is the name that messages give, and its stem is the spec's default name.
Spec parse_spec(std::string_view bytes, const std::string& file = "spec.yaml");

}  // namespace kgen::compiler
