#include "runtime/tensor_io/other_formats.h"

#include <filesystem>

#include "support/error.h"
#include "support/files.h"

namespace kgen::runtime {
namespace {

namespace fs = std::filesystem;

// Names and paths are the scripts' arguments, so that none can become code.
constexpr std::string_view kFromNpz =
    "import sys, numpy, safetensors.numpy as st; "
    "st.save_file({k: v.copy() for k, v in numpy.load(sys.argv[1]).items()}, sys.argv[2])";

// A lone tensor, a state_dict, or a training checkpoint that has one under a usual key.
constexpr std::string_view kFromPickle =
    "import sys, torch, safetensors.torch as st; "
    "d = torch.load(sys.argv[2], 'cpu', weights_only=True); "
    "d = d if isinstance(d, dict) else {sys.argv[1]: d}; "
    "d = next((d[k] for k in ('state_dict', 'model_state_dict', 'model', 'module', 'net') "
    "if isinstance(d.get(k), dict)), d); "
    "st.save_file({k: v.detach().contiguous().clone() for k, v in d.items() "
    "if torch.is_tensor(v)}, sys.argv[3])";

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

// The file, and a new one beside it.
std::string from_and_to(const std::string& file) {
  fs::path converted = fs::path(file).replace_extension(".safetensors");
  std::error_code unknown;
  while (fs::exists(converted, unknown)) converted.replace_extension(".new.safetensors");
  return shell_quoted(file) + " " + shell_quoted(converted.string());
}

}  // namespace

void refuse_other_formats(std::string_view bytes, const std::string& file,
                          const std::string& name) {
  if (bytes.empty()) throw InputError({file}, "the file is empty; copy or save it again");
  if (is_lfs_pointer(bytes)) throw InputError({file}, kLfsPointerProblem);
  const bool is_zip = bytes.starts_with("PK\3\4");
  if (is_zip && file.ends_with(".npz")) {
    throw InputError({file}, kgen::format("kgen does not read .npz archives; convert it with:\n"
                                          "  python -c \"{}\" {}",
                                          kFromNpz, from_and_to(file)));
  }
  if (is_zip || bytes.starts_with('\x80')) {
    throw InputError({file}, kgen::format("this is a PyTorch pickle, which can run code, so kgen "
                                          "never loads one; convert it with:\n"
                                          "  python -c \"{}\" {} {}",
                                          kFromPickle, shell_quoted(name), from_and_to(file)));
  }
}

}  // namespace kgen::runtime
