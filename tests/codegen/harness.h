// From a spec to checked kernels, as tests of the planner and of codegen need it.
#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "codegen/build.h"
#include "hardware/catalog.h"
#include "tuner/check/emulation.h"

namespace kgen::testing {

inline const hardware::Gpu kHopper = hardware::default_gpu(90);
inline const hardware::Gpu kAmpere = hardware::default_gpu(80);

// `ops` is the inside of a YAML list; `more` is further top-level lines.
ir::Graph chain(const std::string& input_shape, const std::string& ops,
                const std::string& more = "");

// A row of a test's table. Tests that need more of a row derive from it.
struct Case {
  std::string name;
  std::string input;
  std::string ops;

  // GoogleTest finds this for derived rows too, as it would not a `PrintTo`.
  friend std::ostream& operator<<(std::ostream& out, const Case& test) {
    return out << test.ops << " on " << test.input;
  }
};

// A spec of specs/, by name. Its input may be given another shape.
ir::Graph shipped(const std::string& name, const ir::Shape& input_shape = {});

// The folders of the corpus's level 2 chains, in order; none without the test data.
std::vector<std::filesystem::path> level2_cases();

// The best estimate first.
std::vector<codegen::Variant> ranked_variants(const ir::Graph& graph,
                                              const hardware::Gpu& gpu = kHopper);

struct Built {
  codegen::Variant variant;
  runtime::Program program;
};

// The best-ranked variant that compiles and has `part` in its name. Throws if there is none.
Built first_choice(const ir::Graph& graph, const hardware::Gpu& gpu = kHopper,
                   const std::string& part = "");

// What is wrong with the program's result or its protocol, on a few SMs, in a shuffled schedule and
// with approximate instructions perturbed.
std::optional<std::string> failure_of(const runtime::Program& program,
                                      const tuner::Reference& reference, int sms = 3);

// In the machine code: each access to a `wgmma` in flight, early release and use of local memory,
// and each access to global memory before the wait for earlier launches.
std::vector<std::string> machine_code_faults(const runtime::Program& program);

int count_launches(const runtime::Program& program, runtime::Product product);

}  // namespace kgen::testing
