#include "runtime/tensor_io/tensor_files.h"

#include <algorithm>
#include <deque>
#include <map>

#include "runtime/program/program.h"
#include "runtime/tensor_io/stored_tensor.h"
#include "support/error.h"
#include "support/files.h"
#include "support/spelling.h"

namespace kgen::runtime {
namespace {

namespace fs = std::filesystem;

// DataParallel and torch.compile add these to a state_dict's names, at any depth and in any order.
std::string without_wrappers(std::string_view name) {
  std::string plain;
  for (size_t dot = 0; (dot = name.find('.')) != name.npos; name.remove_prefix(dot + 1)) {
    const std::string_view part = name.substr(0, dot + 1);
    const bool is_wrapper = part == "_orig_mod." || (part == "module." && plain.empty());
    if (!is_wrapper) plain += part;
  }
  return plain.append(name);
}

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

// The paths are the script's arguments, so that no file's name can become code.
std::string conversion(const std::string& file, std::string_view script) {
  fs::path converted = fs::path(file).replace_extension(".safetensors");
  std::error_code unknown;
  while (fs::exists(converted, unknown)) converted.replace_extension(".new.safetensors");
  return kgen::format("convert it with:\n  python -c \"{}\" {} {}", script, shell_quoted(file),
                      shell_quoted(converted.string()));
}

// Files are told apart by their content, since their extensions often lie.
void refuse_other_formats(std::string_view bytes, const std::string& file) {
  if (bytes.empty()) throw InputError({file}, "the file is empty; copy or save it again");
  if (bytes.starts_with("version https://git-lfs")) {
    throw InputError({file}, "this is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (bytes.size() > 8 && bytes[8] == '{' && bytes[7] == 0) return;  // a length, then JSON
  const bool is_zip = bytes.starts_with("PK\3\4");
  if (is_zip && file.ends_with(".npz")) {
    throw InputError({file}, "kgen does not read .npz archives; " +
                                 conversion(file,
                                            "import sys, numpy, safetensors.numpy as st; "
                                            "st.save_file({k: v.copy() for k, v in "
                                            "numpy.load(sys.argv[1]).items()}, sys.argv[2])"));
  }
  if (is_zip || bytes.starts_with('\x80')) {
    throw InputError({file},
                     "this is a PyTorch pickle, which can run code, so kgen never loads one; " +
                         conversion(file,
                                    "import sys, torch, safetensors.torch as st; "
                                    "st.save_file({k: v.contiguous().clone() for k, v in "
                                    "torch.load(sys.argv[1], 'cpu', weights_only=True).items()}, "
                                    "sys.argv[2])"));
  }
}

std::string expected_text(std::span<const int64_t> shape, std::optional<int> free_axis) {
  std::vector<std::string> sizes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    sizes.push_back(axis == free_axis ? "N" : std::to_string(shape[axis]));
  }
  return "[" + join(sizes, ", ") + "]";
}

bool has_shape(const StoredTensor& tensor, std::span<const int64_t> shape,
               std::optional<int> free_axis) {
  if (tensor.shape.size() != shape.size()) return false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t size = tensor.shape[axis];
    if (axis == free_axis ? size < 1 : size != shape[axis]) return false;
  }
  return true;
}

}  // namespace

class TensorFiles::Index {
 public:
  void add(const std::string& argument) {
    // A path may hold an equals sign too, as in runs/lr=0.1/model.safetensors.
    std::error_code error;
    const size_t equals = argument.find('=');
    const bool is_named = equals != std::string::npos && equals > 0 &&
                          argument.find('/') > equals && !fs::exists(argument, error);
    const std::string file = is_named ? argument.substr(equals + 1) : argument;
    const std::string_view bytes = contents_.emplace_back(file).bytes();
    files_.push_back(file);

    if (bytes.starts_with(kNpyMagic)) {
      StoredTensor tensor = parse_npy(bytes, file);
      tensor.name = is_named ? argument.substr(0, equals) : fs::path(file).stem().string();
      insert(std::move(tensor), is_named);
      return;
    }
    refuse_other_formats(bytes, file);
    std::vector<StoredTensor> tensors = parse_safetensors(bytes, file);
    if (is_named) {
      throw InputError({file},
                       kgen::format("a .safetensors file names its own tensors; leave out '{}'",
                                    argument.substr(0, equals + 1)));
    }
    for (StoredTensor& tensor : tensors) insert(std::move(tensor), false);
  }

  // A name given on the command line comes first, then an exact one, then one behind wrappers.
  const StoredTensor* find(const std::string& name) const {
    const auto group = by_plain_name_.find(without_wrappers(name));
    if (group == by_plain_name_.end()) return nullptr;
    const auto rank = [&](const Entry& entry) {
      return entry.tensor.name != name ? 2 : entry.is_named_by_user ? 0 : 1;
    };
    const Entry& best = *std::min_element(
        group->second.begin(), group->second.end(),
        [&](const Entry& left, const Entry& right) { return rank(left) < rank(right); });
    for (const Entry& other : group->second) {
      if (&other == &best || rank(other) != rank(best)) continue;
      throw InputError(kgen::format(
          "tensor '{0}' is given twice, as '{1}' in {2} and as '{3}' in {4}; leave one out, or "
          "choose with {0}=FILE.npy",
          name, best.tensor.name, best.tensor.file, other.tensor.name, other.tensor.file));
    }
    return &best.tensor;
  }

  InputError missing(const std::string& name, const std::string& expected) const {
    const std::string problem = kgen::format("tensor '{}' of shape {} is missing", name, expected);
    if (files_.empty()) {
      return InputError(kgen::format("{}; give it with --tensors FILE.safetensors or {}=FILE.npy",
                                     problem, name));
    }
    std::string hint;
    if (const StoredTensor* nearest = find_nearest(name)) {
      hint = kgen::format("the nearest name is '{}', of shape {}; ", nearest->name,
                          shape_text(nearest->shape));
    }
    return InputError(
        kgen::format("{}: {}; {}save it under the name in the spec, or add {}=FILE.npy",
                     join(files_, ", "), problem, hint, name));
  }

 private:
  struct Entry {
    StoredTensor tensor;
    bool is_named_by_user;
  };

  void insert(StoredTensor tensor, bool is_named_by_user) {
    std::vector<Entry>& group = by_plain_name_[without_wrappers(tensor.name)];
    group.push_back({std::move(tensor), is_named_by_user});
  }

  // A layer inside a larger model is nearer than any misspelling.
  const StoredTensor* find_nearest(const std::string& name) const {
    std::vector<std::string_view> names;
    for (const auto& [plain, group] : by_plain_name_) {
      if (plain.ends_with("." + name)) return &group.front().tensor;
      names.push_back(plain);
    }
    const auto nearest = names.size() == 1 ? std::string(names.front()) : nearest_name(name, names);
    return nearest ? &by_plain_name_.at(*nearest).front().tensor : nullptr;
  }

  std::deque<FileContent> contents_;
  std::vector<std::string> files_;
  std::map<std::string, std::vector<Entry>> by_plain_name_;
};

TensorFiles::TensorFiles(std::span<const std::string> arguments)
    : index_(std::make_unique<Index>()) {
  for (const std::string& argument : arguments) index_->add(argument);
}

TensorFiles::~TensorFiles() = default;

HostTensor TensorFiles::read(const std::string& name, std::span<const int64_t> shape,
                             std::optional<int> free_axis) const {
  const StoredTensor* tensor = index_->find(name);
  if (!tensor) throw index_->missing(name, expected_text(shape, free_axis));
  if (!has_shape(*tensor, shape, free_axis)) {
    throw InputError(
        {tensor->file},
        kgen::format("tensor '{}' has shape {}, but the spec needs {}; change the spec "
                     "or give another tensor",
                     tensor->name, shape_text(tensor->shape), expected_text(shape, free_axis)));
  }
  if (!tensor->format) {
    throw InputError({tensor->file},
                     kgen::format("tensor '{}' has type {}, and kgen reads fp16, bf16, fp32 and "
                                  "fp64; convert it to float32 before saving",
                                  tensor->name, tensor->type_name));
  }
  return {name, tensor->shape, to_float32(*tensor)};
}

}  // namespace kgen::runtime
