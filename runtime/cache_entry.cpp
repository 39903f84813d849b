#include "runtime/cache_entry.h"

#include <utility>
#include <vector>

#include "runtime/program/program_file.h"
#include "support/bytes.h"

namespace kgen::runtime {
namespace {

// An entry's sections are pairs of a label and a value. Labels that a reader does not know are
// ignored, so more can be added to this version.
constexpr ContainerFormat kFormat{"KGENTUNE", 1, "cache entry"};
constexpr std::string_view kFieldPrefix = "key.";

}  // namespace

std::string encode_entry(const CacheEntry& entry) {
  std::vector<std::string> sections = {"workload", entry.key.workload,
                                       "evidence", name_of(entry.evidence),
                                       "time_ms",  std::string(bytes_of(entry.time_ms)),
                                       "details",  entry.details,
                                       "program",  encode_programs(std::span(&entry.program, 1))};
  for (const auto& [name, value] : entry.key.fields) {
    sections.push_back(std::string(kFieldPrefix) + name);
    sections.push_back(value);
  }
  return pack_container(kFormat, std::vector<std::string_view>(sections.begin(), sections.end()));
}

CacheEntry decode_entry(std::string_view bytes, const std::string& origin) {
  const std::vector<std::string_view> sections = unpack_container(kFormat, bytes, origin);
  CacheEntry entry;
  std::map<std::string_view, std::string_view> values;
  for (size_t index = 0; index + 1 < sections.size(); index += 2) {
    const std::string_view label = sections[index];
    if (label.starts_with(kFieldPrefix)) {
      entry.key.fields.emplace(label.substr(kFieldPrefix.size()), sections[index + 1]);
    } else {
      values[label] = sections[index + 1];
    }
  }
  const bool is_measured = values["evidence"] == name_of(Evidence::kMeasured);
  if ((!is_measured && values["evidence"] != name_of(Evidence::kEstimated)) ||
      values["time_ms"].size() != sizeof entry.time_ms) {
    throw damage_in(kFormat, origin, "it lacks its time or its evidence");
  }
  std::vector<Program> programs = decode_programs(values["program"], origin);
  if (programs.size() != 1) throw damage_in(kFormat, origin, "it must hold one program");

  entry.key.workload = values["workload"];
  entry.program = std::move(programs.front());
  entry.evidence = is_measured ? Evidence::kMeasured : Evidence::kEstimated;
  entry.time_ms = load_bytes<double>(values["time_ms"]);
  entry.details = values["details"];
  return entry;
}

DamagedFileError damaged_entry(const std::string& origin, std::string_view problem) {
  return damage_in(kFormat, origin, problem);
}

}  // namespace kgen::runtime
