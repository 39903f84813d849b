#include "tuner/commands/python.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"

namespace kgen::tuner {
namespace {

namespace fs = std::filesystem;

// The first argument is a checkout's package, or empty. It takes the working folder's place on the
// path.
constexpr const char* kScript = R"(
import importlib, sys
folder, module = sys.argv.pop(1), sys.argv.pop(1)
sys.path = [entry for entry in (folder, *sys.path) if entry]
try:
    main = importlib.import_module(module).main
except ModuleNotFoundError as error:
    sys.exit(f"{sys.executable} has no module {error.name}")
sys.exit(main())
)";

std::string package_of_checkout() {
  std::error_code unknown;
  const fs::path executable = fs::read_symlink("/proc/self/exe", unknown);
  const fs::path folder = executable.parent_path().parent_path().parent_path() / "python";
  return fs::exists(folder / "kgen/_peer/against.py", unknown) ? folder.string() : "";
}

// A file with no name, which leaves nothing behind however the process ends.
struct MemoryFile {
  MemoryFile() {
    if (file.get() < 0) {
      throw MachineError(kgen::format("could not make a file in memory: {}", std::strerror(errno)));
    }
  }
  std::string path() const { return kgen::format("/proc/self/fd/{}", file.get()); }

  Descriptor file{memfd_create("kgen", MFD_CLOEXEC)};
};

}  // namespace

PythonRun run_python(const std::string& module, const std::vector<std::string>& arguments,
                     const std::string& input) {
  const std::string python = environment_variable("KGEN_PYTHON").value_or("python3");
  std::vector<std::string> command = {python, "-c", kScript, package_of_checkout(), module};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const MemoryFile in;
  const MemoryFile out;
  std::ofstream(in.path()) << input;
  try {
    Process process(std::move(command), {.input = in.file.get(), .output = out.file.get()});
    return {python, process.wait(), read_file(out.path())};
  } catch (const MachineError& error) {
    throw MachineError(
        kgen::format("{}; set KGEN_PYTHON to a Python that has kgen's package and PyTorch or onnx",
                     error.what()));
  }
}

}  // namespace kgen::tuner
