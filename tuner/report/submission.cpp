#include <yaml-cpp/emitter.h>
#include <yaml-cpp/emittermanip.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "support/error.h"
#include "tuner/report/canonical_json.h"
#include "tuner/report/pages.h"

namespace kgen::report {
namespace {

using nlohmann::json;

constexpr const char* kProject = "kgen";

// A tensor may be named y, no or null, which YAML 1.1 would not read as text.
bool is_safe_key(const std::string& key) {
  const std::set<std::string> words = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  return !key.empty() && std::islower(static_cast<unsigned char>(key.front())) &&
         !words.contains(key);
}

void emit(YAML::Emitter& out, const json& value) {
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& member : value.items()) {
      out << YAML::Key << (is_safe_key(member.key()) ? YAML::Auto : YAML::DoubleQuoted)
          << member.key() << YAML::Value;
      emit(out, member.value());
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    const auto is_scalar = [](const json& item) { return item.is_primitive(); };
    if (std::all_of(value.begin(), value.end(), is_scalar)) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const json& item : value) emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();
  } else {
    std::string text = canonical_json(value);
    // YAML 1.1 takes 1e-7 for text.
    if (value.is_number() && text.find('e') != text.npos && text.find('.') == text.npos) {
      text.insert(text.find('e'), ".0");
    }
    out << text;
  }
}

void check_digests(const json& manifest, const std::string& file) {
  for (const std::string part : {"implementation", "workload", "protocol", "environment"}) {
    if (!manifest.contains(part)) continue;  // a published record refers to the first two
    if (manifest.at("run").at("spec").at(part + "Digest") == document_digest(manifest.at(part)))
      continue;
    throw InputError(
        kgen::format("{}: its {} was changed after the run; time it again", file, part));
  }
}

class Submission {
 public:
  void add(const json& manifest) {
    if (manifest.contains("implementation")) {
      add_once("projects", {{"apiVersion", "kernelindex.dev/v1alpha1"},
                            {"kind", "SoftwareProject"},
                            {"metadata", {{"name", kProject}, {"title", kProject}}},
                            {"spec", {{"name", kProject}, {"kind", "library"}}}});
      add_once("operations", manifest.at("operation"));
      add_once("workloads", manifest.at("workload"));
      const json& implementation = manifest.at("implementation");
      if (digests_.insert(document_digest(implementation)).second) {
        lists_["implementations"].push_back(
            {{"projectSlug", kProject}, {"manifest", implementation}});
      }
    }
    lists_["runs"].push_back({{"run", manifest.at("run")},
                              {"protocol", manifest.at("protocol")},
                              {"environment", manifest.at("environment")}});
  }

  std::string yaml() const {
    YAML::Emitter out;
    out << YAML::BeginMap;
    for (const char* list : {"projects", "operations", "workloads", "implementations", "runs"}) {
      out << YAML::Key << list << YAML::Value;
      emit(out, lists_.value(list, json::array()));
    }
    out << YAML::EndMap;
    return std::string(out.c_str()) + "\n";
  }

 private:
  void add_once(const char* list, const json& document) {
    if (digests_.insert(document_digest(document)).second) lists_[list].push_back(document);
  }

  json lists_ = json::object();
  std::set<std::string> digests_;
};

}  // namespace

std::string kernelindex_submission(const std::vector<Series>& all) {
  Submission submission;
  for (const Series& series : all) {
    for (const RunView& run : series) {
      try {
        const json manifest = json::parse(run.text);
        check_digests(manifest, run.file);
        submission.add(manifest);
      } catch (const json::exception& error) {
        throw InputError(kgen::format("{} is no whole manifest: {}", run.file, error.what()));
      }
    }
  }
  return submission.yaml();
}

}  // namespace kgen::report
