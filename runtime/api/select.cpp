#include "runtime/api/select.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>
#include <tuple>

#include "runtime/api/boundary.h"
#include "runtime/cache.h"

namespace kgen::runtime::api {
namespace {

struct Candidate {
  Program program;
  std::string chain;  // the same for two candidates only if they compute the same
  bool is_measured = false;
  bool is_for_this_model = false;
  std::filesystem::file_time_type written;
};
using Candidates = std::vector<Candidate>;

std::string describe(const Program& program) {
  return kgen::format("{} ({}, {}, batch {}, from {} to {})", program.name, program.architecture,
                      program.numerics().text(), program.batch,
                      program.inputs.empty() ? "nothing" : shape_text(program.inputs[0].shape),
                      program.outputs.empty() ? "nothing" : shape_text(program.outputs[0].shape));
}

std::string list_of(const Candidates& candidates) {
  if (candidates.empty()) return "none";
  return join(candidates, ", ", [](const Candidate& each) { return describe(each.program); });
}

std::string describe(const kgen_selector& selector) {
  std::string text = "program";
  if (selector.name) text += kgen::format(" named '{}'", selector.name);
  if (selector.precision) text += kgen::format(" at {}", selector.precision);
  if (selector.dtype) text += kgen::format(" in {}", selector.dtype);
  if (selector.memory_format) text += kgen::format(" with the format {}", selector.memory_format);
  if (selector.tuned_batch) text += kgen::format(" for a batch of {}", selector.tuned_batch);
  return text;
}

// Keeps the candidates that pass the test. If none does, `refuse` throws, and can still list them.
template <typename Test, typename Refuse>
void narrow(Candidates& candidates, Test passes, Refuse refuse) {
  if (std::none_of(candidates.begin(), candidates.end(), passes)) refuse();
  std::erase_if(candidates, [&](const Candidate& each) { return !passes(each); });
}

bool is_in(const Program& program, std::optional<MemoryFormat> format) {
  return format && program.memory_format().value_or(*format) == format;
}

// Among those of one name, so that a caller from before there were others still gets its program.
template <typename Test>
void prefer(Candidates& candidates, Test passes) {
  std::set<std::string> names;
  for (const Candidate& each : candidates) {
    if (passes(each.program)) names.insert(each.program.name);
  }
  std::erase_if(candidates, [&](const Candidate& each) {
    return names.contains(each.program.name) && !passes(each.program);
  });
}

void keep_selected(Candidates& candidates, const std::string& origin,
                   const kgen_selector& selector) {
  if (selector.flags & ~uint64_t{KGEN_SELECT_ESTIMATED}) {
    throw InputError(
        kgen::format("the selector's flags, {:#x}, hold one that libkgen {} does not "
                     "know; upgrade it",
                     selector.flags, kgen_version()));
  }
  const auto is_selected = [&](const Candidate& each) {
    const Program& program = each.program;
    return (!selector.name || program.name == selector.name) &&
           (!selector.precision || program.precision == selector.precision) &&
           (!selector.dtype || program.dtype() == find_element_type(selector.dtype)) &&
           (!selector.memory_format ||
            is_in(program, find_memory_format(selector.memory_format))) &&
           (!selector.tuned_batch || program.batch == selector.tuned_batch);
  };
  narrow(candidates, is_selected, [&] {
    throw StatusError(KGEN_ERROR_NOT_FOUND, kgen::format("{} has no {}; it has {}", origin,
                                                         describe(selector), list_of(candidates)));
  });
  const auto is_fp32 = [](const Program& program) { return !is_16_bit(program.dtype()); };
  const auto is_contiguous = [](const Program& program) {
    return is_in(program, MemoryFormat::kContiguous);
  };
  prefer(candidates, is_fp32);
  prefer(candidates, is_contiguous);
}

void keep_runnable(Candidates& candidates, const std::string& origin, const Context& context) {
  const Driver& driver = context.driver();
  if (driver.is_emulator()) return;  // it reads the PTX of any architecture
  const DeviceProperties& device = context.device();
  const auto fits_gpu = [&](const Candidate& each) {
    return runs_on(each.program.architecture, device.compute_capability);
  };
  narrow(candidates, fits_gpu, [&] {
    throw WrongGpuError(kgen::format("the {0} is sm_{1}, and {2} has only {3}; tune for sm_{1}",
                                     device.name, device.compute_capability, origin,
                                     list_of(candidates)));
  });
  // Where the driver is too old for all of them, loading the choice says so.
  const auto is_too_new = [&](const Candidate& each) {
    return each.program.min_driver_version > driver.version();
  };
  if (!std::all_of(candidates.begin(), candidates.end(), is_too_new)) {
    std::erase_if(candidates, is_too_new);
  }
}

// A file may hold one name for some GPUs and another for others. Leaving the name out is refused on
// every GPU alike, and never stands for whichever runs there.
void require_one_name(const Candidates& candidates, const std::string& origin) {
  std::set<std::string> names;
  for (const Candidate& each : candidates) names.insert(each.program.name);
  if (names.size() == 1) return;
  throw StatusError(KGEN_ERROR_AMBIGUOUS,
                    kgen::format("{} has the programs {}; give the selector one of these names",
                                 origin, join(names, ", ")));
}

bool is_for_another_batch(const Program& a, const Program& b) {
  const auto has_same_names = [&](auto tensors) {
    return std::ranges::equal(a.*tensors, b.*tensors, {}, &TensorInfo::name, &TensorInfo::name);
  };
  return a.batch != b.batch && a.chain_digest && a.chain_digest == b.chain_digest &&
         has_same_names(&Program::inputs) && has_same_names(&Program::weights) &&
         has_same_names(&Program::outputs);
}

void require_one_chain(const Candidates& candidates, const std::string& origin,
                       const char* last_resort) {
  for (const Candidate& each : candidates) {
    const auto is_rival = [&](const Candidate& other) {
      return each.chain != other.chain && !is_for_another_batch(each.program, other.program);
    };
    if (std::ranges::none_of(candidates, is_rival)) continue;
    throw StatusError(KGEN_ERROR_AMBIGUOUS,
                      kgen::format("{} has several programs of one name: {}; give the selector a "
                                   "precision, dtype, memory format or tuned batch, or {}",
                                   origin, list_of(candidates), last_resort));
  }
}

std::vector<Program> best_of_each_batch(Candidates& candidates, const Context& context) {
  const auto merit = [&](const Candidate& each) {
    const std::string& architecture = each.program.architecture;
    return std::tuple(runs_on(architecture, context.device().compute_capability),
                      each.is_for_this_model, each.is_measured, architecture, each.written);
  };
  std::map<int64_t, Candidate*> best;
  for (Candidate& each : candidates) {
    Candidate*& rival = best[each.program.batch];
    if (!rival || merit(*rival) < merit(each)) rival = &each;
  }
  std::vector<Program> programs;
  for (const auto& [batch, each] : best) programs.push_back(std::move(each->program));
  return programs;
}

// Where a file does not say what its programs compute, their tensors stand for that.
std::string interface_of(const Program& program) {
  std::string text = kgen::format("{} {}", program.precision, program.batch);
  for (const auto* tensors : {&program.inputs, &program.weights, &program.outputs}) {
    text += "\n" + join(*tensors, " ", [](const TensorInfo& tensor) {
              return kgen::format("{} {} {} {}", tensor.name, name_of(tensor.type),
                                  shape_text(tensor.shape), name_of(tensor.format()));
            });
  }
  return text;
}

}  // namespace

std::vector<Program> select_from_file(std::vector<Program> programs, const std::string& origin,
                                      const kgen_selector& selector, const Context& context) {
  Candidates candidates;
  std::set<std::string> seen;
  for (Program& program : programs) {
    std::string chain = interface_of(program);
    // Nothing chooses between two for one architecture, so they must count as different.
    if (!seen.insert(program.name + " " + program.architecture + " " + chain).second) {
      chain += " again";
    }
    candidates.push_back({std::move(program), std::move(chain)});
  }
  keep_selected(candidates, origin, selector);
  require_one_name(candidates, origin);
  keep_runnable(candidates, origin, context);
  require_one_chain(candidates, origin, "export them under different names");
  return best_of_each_batch(candidates, context);
}

std::vector<Program> select_from_cache(const std::filesystem::path& directory,
                                       const kgen_selector& selector, const Context& context) {
  const std::string name = required(selector.name, "the selector's name");
  const std::string origin = "the cache " + directory.string();
  std::string warnings;
  const Cache cache(directory, [&](const std::string& warning) { warnings += "\n" + warning; });

  Candidates candidates;
  for (CacheEntry& entry : cache.find_name(name)) {
    entry.program.name = name;  // specs with one graph share an entry
    entry.program.evidence = entry.evidence;
    std::error_code vanished;
    const auto written = std::filesystem::last_write_time(cache.path_of(entry.key), vanished);
    candidates.push_back(
        {.program = std::move(entry.program),
         .chain = entry.key.workload,
         .is_measured = entry.evidence == Evidence::kMeasured,
         .is_for_this_model = entry.key.fields[runtime::kGpuField] == context.device().name,
         .written = written});
  }
  if (candidates.empty()) {
    throw StatusError(KGEN_ERROR_NOT_FOUND,
                      kgen::format("{} has no program named '{}'; run `kgen tune` on its spec{}",
                                   origin, name, warnings));
  }
  keep_selected(candidates, origin, selector);
  keep_runnable(candidates, origin, context);

  // Before estimates are dropped: or an edited spec's name would still load its former chain.
  require_one_chain(candidates, origin, "rename the spec that has changed, and tune it again");
  if (!context.driver().is_emulator() && !(selector.flags & KGEN_SELECT_ESTIMATED)) {
    const auto is_measured = [](const Candidate& each) { return each.is_measured; };
    narrow(candidates, is_measured, [&] {
      throw StatusError(KGEN_ERROR_NOT_FOUND,
                        kgen::format("{} has only an estimate for '{}', which has never run on a "
                                     "GPU; run `kgen tune` here, or set KGEN_SELECT_ESTIMATED",
                                     origin, name));
    });
  }
  return best_of_each_batch(candidates, context);
}

}  // namespace kgen::runtime::api
