#include "tests/codegen/harness.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "compiler/lowering/lower.h"
#include "compiler/plan/make_plans.h"
#include "tests/sass/sass.h"
#include "tests/testing/files.h"

namespace kgen::testing {

ir::Graph chain(const std::string& input_shape, const std::string& ops, const std::string& more) {
  return compiler::lower(compiler::parse_spec(
      kgen::format("inputs: {{x: {}}}\nops: [{}]\n{}", input_shape, ops, more)));
}

ir::Graph shipped(const std::string& name, const ir::Shape& input_shape) {
  compiler::Spec spec = compiler::read_spec(source_dir() / "specs" / (name + ".yaml"));
  if (!input_shape.empty()) spec.inputs.front().shape = input_shape;
  return compiler::lower(spec);
}

std::vector<std::filesystem::path> level2_cases() {
  const auto folder = test_data("corpus/level2");
  if (!folder) return {};
  std::vector<std::filesystem::path> cases(std::filesystem::directory_iterator(*folder), {});
  std::sort(cases.begin(), cases.end());
  return cases;
}

std::vector<codegen::Variant> ranked_variants(const ir::Graph& graph, const hardware::Gpu& gpu) {
  std::vector variants =
      codegen::enumerate_variants(compiler::make_plans(graph, gpu), gpu).variants;
  std::stable_sort(variants.begin(), variants.end(), [&](const auto& a, const auto& b) {
    return estimate_ms(a, gpu) < estimate_ms(b, gpu);
  });
  return variants;
}

Built first_choice(const ir::Graph& graph, const hardware::Gpu& gpu, const std::string& part) {
  for (const codegen::Variant& variant : ranked_variants(graph, gpu)) {
    if (variant.name.find(part) == std::string::npos) continue;
    if (const auto program = codegen::build_program(variant).program) {
      return {variant, *program};
    }
  }
  throw Error(kgen::format("no variant with \"{}\" in its name compiles", part));
}

std::optional<std::string> failure_of(const runtime::Program& program,
                                      const tuner::Reference& reference, int sms) {
  return tuner::check_on_emulator(program, reference,
                                  {{"sms", std::to_string(sms)}, {"seed", "7"}, {"perturb", "7"}})
      .failure;
}

std::vector<std::string> machine_code_faults(const runtime::Program& program) {
  std::vector<std::string> faults;
  std::map<int, std::vector<sass::Kernel>> modules;
  for (const runtime::Launch& launch : program.launches) {
    const bool has_wgmma = launch.product == runtime::Product::kWgmma;
    if (!has_wgmma && !launch.awaits_earlier) continue;
    std::vector<sass::Kernel>& kernels = modules[launch.module];
    if (kernels.empty()) kernels = sass::disassemble(program.modules[launch.module].cubin);
    const sass::Kernel& kernel = *std::ranges::find(kernels, launch.kernel, &sass::Kernel::name);
    std::ranges::move(sass::find_early_accesses(kernel), std::back_inserter(faults));
    if (!has_wgmma) continue;
    std::ranges::move(sass::find_hazards(kernel), std::back_inserter(faults));
    if (kernel.uses_local_memory()) faults.push_back(kernel.name + " uses local memory");
    if (kernel.count("HGMMA") == 0) faults.push_back(kernel.name + " has no HGMMA");
  }
  return faults;
}

int count_launches(const runtime::Program& program, runtime::Product product) {
  return static_cast<int>(
      std::count_if(program.launches.begin(), program.launches.end(),
                    [&](const runtime::Launch& launch) { return launch.product == product; }));
}

}  // namespace kgen::testing
