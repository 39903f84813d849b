#include "hardware/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "support/format.h"

namespace kgen::hardware {
namespace {

constexpr double kMostCounted = 1e30;

[[noreturn]] void refuse(const Json& object, const char* name, const std::string& wanted) {
  const std::string found = object.contains(name) ? object.at(name).dump() : "missing";
  throw std::out_of_range(kgen::format("{} is {:.40}; give {}", name, found, wanted));
}

bool is_in_range(const Json& object, const char* name, double least, double most) {
  const auto member = object.find(name);
  return member != object.end() && member->is_number() && member->get<double>() >= least &&
         member->get<double>() <= most;
}

double number(const Json& object, const char* name, double least, double most) {
  if (!is_in_range(object, name, least, most)) {
    refuse(object, name, kgen::format("a number from {} to {}", least, most));
  }
  return object.at(name);
}

int64_t integer(const Json& object, const char* name, double least, double most) {
  if (!is_in_range(object, name, least, most) || std::fmod(object.at(name).get<double>(), 1) != 0) {
    refuse(object, name, kgen::format("a whole number from {} to {}", least, most));
  }
  return std::llround(object.at(name).get<double>());
}

std::string text(const Json& object, const char* name) {
  const auto member = object.find(name);
  std::string value =
      member != object.end() && member->is_string() ? member->get<std::string>() : "";
  if (value.empty()) refuse(object, name, "text");
  return value;
}

}  // namespace

Json to_json(const Gpu& gpu) {
  Json object = {{"name", gpu.name},
                 {"title", gpu.title},
                 {"compute_capability", gpu.compute_capability},
                 {"sm_count", gpu.sm_count}};
  for (const Rate& rate : rates()) object[rate.name] = gpu.*rate.value;
  return object;
}

Gpu gpu_from(const Json& object) {
  Gpu gpu{.name = text(object, "name"),
          .title = text(object, "title"),
          .compute_capability = static_cast<int>(integer(object, "compute_capability", 80, 999)),
          .sm_count = static_cast<int>(integer(object, "sm_count", 1, 4096))};
  for (const Rate& rate : rates()) {
    gpu.*rate.value = number(object, rate.name, rate.least, rate.most);
  }
  return gpu;
}

Json to_json(const Work& work) {
  Json object = {{"pieces", work.pieces}, {"group", work.group}};
  if (work.is_dependent) object["dependent"] = true;
  for (const Count& count : kCounts) {
    if (work.*count.value != 0) object[count.name] = work.*count.value;
  }
  for (const auto& [bytes, distance_bytes] : work.rereads) {
    object["rereads"].push_back({{"bytes", bytes}, {"distance_bytes", distance_bytes}});
  }
  for (const Work& pass : work.passes) object["passes"].push_back(to_json(pass));
  return object;
}

Work work_from(const Json& object) {
  Work work{.pieces = integer(object, "pieces", 1, 1e18),
            .group = static_cast<int>(integer(object, "group", 1, 4096)),
            .is_dependent = object.value("dependent", Json()) == true};
  for (const Count& count : kCounts) {
    if (!object.contains(count.name)) continue;
    work.*count.value = number(object, count.name, 0, kMostCounted);
  }
  for (const Json& item : object.value("rereads", Json::array())) {
    work.rereads.push_back(
        {number(item, "bytes", 0, kMostCounted), number(item, "distance_bytes", 0, kMostCounted)});
  }
  for (const Json& pass : object.value("passes", Json::array()))
    work.passes.push_back(work_from(pass));
  return work;
}

}  // namespace kgen::hardware
