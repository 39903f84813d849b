// What --json prints: one object on one line. Scripts rely on these fields, so none is ever removed
// or changed in meaning; docs/commands.md lists them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/doctor.h"
#include "tuner/explain.h"
#include "tuner/profile.h"
#include "tuner/run.h"
#include "tuner/tune.h"

namespace kgen::cli {

std::string tune_json(const tuner::Workload& workload, const tuner::Device& device,
                      const tuner::TuneResult& result);
std::string run_json(const tuner::Workload& workload, const tuner::Device& device,
                     const tuner::RunResult& result, const std::string& output_file);
std::string explain_json(const tuner::Workload& workload, const tuner::Choice& choice,
                         const tuner::Explanation& explanation);
std::string emit_json(const tuner::Workload& workload, const tuner::Choice& choice,
                      const std::vector<std::filesystem::path>& files);
std::string profile_json(const tuner::Workload& workload, const tuner::Choice& choice,
                         const tuner::Profile& profile);
std::string doctor_json(const std::vector<tuner::Finding>& findings);

}  // namespace kgen::cli
