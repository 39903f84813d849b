#include "tuner/baseline.h"

#include <system_error>
#include <utility>

#include "runtime/program/program_file.h"
#include "support/error.h"
#include "support/files.h"
#include "tuner/bench.h"
#include "tuner/report/canonical_json.h"
#include "tuner/results.h"

namespace kgen::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCure = "`kgen regress --update` stores a new baseline";

struct Files {
  fs::path manifest;
  fs::path program;

  Files(const fs::path& folder, const Workload& workload)
      : manifest(folder / (workload.spec.name + ".json")),
        program(folder / (workload.spec.name + ".kgen")) {}
};

bool holds_measurement(const fs::path& manifest) {
  try {
    return report::read_manifest(manifest).is_measured();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Baseline read_baseline(const fs::path& folder, const Workload& workload) {
  const Files files(folder, workload);
  for (const fs::path& file : {files.manifest, files.program}) {
    std::error_code unknown;
    if (fs::exists(file, unknown)) continue;
    throw InputError(kgen::format("the baseline {} is missing; {}", file.string(), kCure));
  }
  report::RunView run = report::read_manifest(files.manifest);
  const std::string bytes = read_file(files.program);
  if (report::sha256_digest(bytes) != run.program_digest) {
    throw InputError(kgen::format("{} is damaged, or is not the program of {}; {}",
                                  files.program.string(), files.manifest.string(), kCure));
  }
  std::vector<runtime::Program> programs = runtime::decode_programs(bytes, files.program);
  if (programs.size() != 1 || programs.front().batch != workload.graph.batch ||
      !fits(programs.front(), workload.graph)) {
    throw InputError(kgen::format("the baseline {} has other tensors than the spec has now; {}",
                                  files.program.string(), kCure));
  }
  return {std::move(run), std::move(programs.front())};
}

fs::path write_baseline(const fs::path& folder, const Workload& workload, const Tuned& tuned) {
  const Files files(folder, workload);
  if (!tuned.record.measurement && holds_measurement(files.manifest)) {
    throw InputError(
        kgen::format("{} is measured, and an estimate never replaces that; keep static baselines "
                     "in another folder",
                     files.manifest.string()));
  }
  const std::string manifest = manifest_text(workload, tuned);
  runtime::write_program_file(files.program, {&tuned.program, 1});
  write_file_atomically(files.manifest, manifest);
  return files.manifest;
}

}  // namespace kgen::tuner
