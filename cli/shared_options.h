// The options that several commands take, and what they stand for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/command.h"
#include "tuner/base/setup.h"
#include "tuner/base/workload.h"
#include "tuner/choice.h"
#include "tuner/commands/results.h"

namespace kgen::cli {

inline constexpr Option kJson{"json", nullptr, "print one JSON object a line in place of text"};
inline constexpr Option kDevice{
    "device", "DEVICE",
    "auto, cuda, cuda:N, emulator or reference (default: auto, which is a GPU "
    "if there is one, else the emulator)"};
inline constexpr Option kCache{
    "cache", "DIR", "the cache (default: $KGEN_CACHE, $XDG_CACHE_HOME/kgen or ~/.cache/kgen)"};
inline constexpr Option kVariant{"variant", "NAME",
                                 "use this variant, whatever the cache or the model says"};
inline constexpr Option kTimeLimit{
    "time-limit", "TIME",
    "after this long on a GPU an untried kernel counts as hung (default: 60s)"};
inline constexpr Option kPrecision{
    "precision", "PRECISION", "of fp32 layers: tf32, fp32, fp16 or bf16 (default: the spec's)"};
inline constexpr Option kDtype{"dtype", "TYPE", "fp32, fp16 or bf16 (default: the spec's)"};
inline constexpr Option kMemoryFormat{"memory-format", "FORMAT",
                                      "contiguous or channels_last (default: the spec's)"};
inline constexpr Option kBatches{"batch", "N...", "these batches, in place of the spec's"};
inline constexpr Option kManifest{"manifest", "FILE", "the manifest's file, for one spec"};
inline constexpr Option kOut{"out", "DIR", "the folder for manifests (default: kgen-runs)"};
inline constexpr Option kBudget{"budget", "TIME", "the time for tuning each spec (default: 5m)"};
inline constexpr Option kProgram{"program", "FILE",
                                 "take the program in this file, not the cached winner"};
inline constexpr Option kProgramOutput{"output", "FILE", "the program file to write"};

// A command's own options, followed by those of all commands that take a spec.
std::vector<Option> with_shared_options(std::vector<Option> own);

std::filesystem::path cache_directory(const Arguments& arguments);
runtime::Cache open_cache(const Arguments& arguments, tuner::Progress& progress);
tuner::ManifestPlace manifest_place(const Arguments& arguments);
// One for each spec and batch.
std::vector<tuner::Workload> load_workloads(const Arguments& arguments);
tuner::Setup make_setup(const Arguments& arguments, tuner::Progress& progress);

// Says which device `auto` stood for.
void announce_device(const Arguments& arguments, const tuner::Setup& setup);
// What comes before the text about one of several workloads.
std::string heading(const std::vector<tuner::Workload>& all, const tuner::Workload& workload,
                    const Arguments& arguments);
// "plain, the cached winner"
std::string choice_text(const tuner::Choice& choice);

}  // namespace kgen::cli
