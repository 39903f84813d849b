#include "tuner/gate/baseline.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <system_error>
#include <utility>

#include "runtime/program/program_file.h"
#include "support/error.h"
#include "support/files.h"
#include "tuner/report/canonical_json.h"
#include "tuner/store/manifests.h"
#include "tuner/store/program_files.h"

namespace kgen::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCure = "`kgen regress --update` stores a new baseline";

BaselineFiles files_named(const fs::path& folder, const std::string& stem) {
  return {folder / (stem + ".json"), folder / (stem + ".kgen")};
}

bool is_there(const fs::path& file) {
  std::error_code unknown;
  return fs::exists(file, unknown);
}

std::optional<report::RunView> run_in(const fs::path& manifest) {
  try {
    return report::read_manifest(manifest);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// A damaged baseline is replaced. Sound JSON of another kind is the user's, as is a program that
// has no manifest.
void refuse_to_replace_others(const BaselineFiles& files, std::string_view program) {
  const auto refuse = [](const fs::path& file) {
    throw InputError(kgen::format(
        "{} is no baseline and would be lost; move it, or keep baselines in another folder",
        file.string()));
  };
  if (is_there(files.manifest)) {
    const auto old = nlohmann::json::parse(read_file(files.manifest), nullptr, false);
    if (old.is_structured() && !old.empty() && !old.contains("kgen")) refuse(files.manifest);
  } else if (is_there(files.program) && read_file(files.program) != program) {
    refuse(files.program);
  }
}

}  // namespace

BaselineFiles baseline_files(const fs::path& folder, const Workload& workload) {
  return files_named(folder, workload.spec.file_stem + workload.spec.variation);
}

BaselineFiles stored_baseline_files(const fs::path& folder, const Workload& workload) {
  const BaselineFiles files = baseline_files(folder, workload);
  const BaselineFiles former =
      files_named(folder, workload.spec.former_file_stem + workload.spec.variation);
  return !is_there(files.manifest) && is_there(former.manifest) ? former : files;
}

bool is_baseline_program(const fs::path& file) {
  const auto run = run_in(fs::path(file).replace_extension(".json"));
  return run && is_there(file) && run->program_digest == report::sha256_digest(read_file(file));
}

Baseline read_baseline(const fs::path& folder, const Workload& workload) {
  const BaselineFiles files = stored_baseline_files(folder, workload);
  for (const fs::path& file : {files.manifest, files.program}) {
    if (is_there(file)) continue;
    throw InputError(kgen::format("the baseline {} is missing; {}", file.string(), kCure));
  }
  report::RunView run = report::read_manifest(files.manifest);
  const std::string bytes = read_file(files.program);
  if (is_lfs_pointer(bytes)) throw InputError({files.program.string()}, kLfsPointerProblem);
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
  const BaselineFiles files = baseline_files(folder, workload);
  const auto stored = run_in(stored_baseline_files(folder, workload).manifest);
  if (!tuned.record.measurement && stored && stored->is_measured()) {
    throw InputError(
        kgen::format("{} is measured, and an estimate never replaces that; keep static baselines "
                     "in another folder",
                     stored->file));
  }
  const std::string program = runtime::encode_programs({&tuned.program, 1});
  refuse_to_replace_others(files, program);
  const std::string manifest = manifest_text(workload, tuned);
  write_file_atomically(files.program, program);
  write_file_atomically(files.manifest, manifest);
  return files.manifest;
}

}  // namespace kgen::tuner
