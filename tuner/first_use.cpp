#include "tuner/first_use.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "codegen/merge_binds.h"
#include "runtime/program/program_file.h"
#include "support/error.h"
#include "support/hash.h"
#include "tuner/base/segment_work.h"
#include "tuner/check/large/reduced.h"
#include "tuner/search/gpu_session.h"
#include "tuner/search/sweep.h"
#include "tuner/store/linking.h"

namespace kgen::tuner {
namespace {

// A pass is an entry of its own, under the program's code and none of its names.
runtime::CacheKey key_of_pass(runtime::Program program, int64_t batch, const Device& device) {
  program.name.clear();
  program.fixed_batch.reset();
  program.chain_digest.reset();
  for (auto* tensors : {&program.inputs, &program.weights, &program.outputs}) {
    for (size_t i = 0; i < tensors->size(); ++i) (*tensors)[i].name = std::to_string(i);
  }
  return {"first use of " + fingerprint(runtime::encode_programs({&program, 1})),
          {{kGpuField, device.gpu.name},
           {"driver version", runtime::cuda_version_text(device.driver_version)},
           {"batch", std::to_string(batch)}}};
}

void remember_pass(const runtime::CacheEntry& pass, const Setup& setup) {
  try {
    setup.cache.store(pass);
  } catch (const Error& error) {
    setup.progress.warn(kgen::format("the next run will check again: {}", error.what()));
  }
}

bool was_measured_on(const Record& record, const Device& device) {
  return record.measurement && record.measurement->gpu_name == device.gpu.name;
}

std::optional<std::string> failure_on_gpu(const runtime::Program& program, const ir::Graph& graph,
                                          const runtime::Program& plain, GpuWorker& worker,
                                          const Setup& setup) {
  const Tolerance tolerance =
      establish_expected(graph, plain, setup.device.target, worker, setup.progress);
  try {
    return worker.check(program, tolerance).failure;
  } catch (const KernelError& error) {
    return error.what();
  }
}

Tuned plain_part(const ir::Graph& graph, const Setup& setup) {
  Sweep sweep({{plain_variant(graph, setup.device.target)}}, setup.build, setup.device.target);
  return describe(sweep.plain(), sweep, graph);
}

}  // namespace

Choice prove_on_gpu(Choice choice, int64_t batch, const Workload& workload, const Setup& setup) {
  const Device& device = setup.device;
  if (was_measured_on(choice.record, device)) return choice;

  // The spec's batch may be more than this GPU holds, where the user's is not.
  const int64_t check_batch = std::min(batch, workload.graph.batch);
  const compiler::Segments& segments = choice.segments;
  std::vector<Tuned> parts = parts_of(choice);
  std::vector<size_t> unproven;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (was_measured_on(parts[i].record, device)) continue;
    if (!setup.cache.find(key_of_pass(parts[i].program, check_batch, device)))
      unproven.push_back(i);
  }
  if (unproven.empty()) return choice;

  setup.progress.note(kgen::format("checking {} before its first use on the {}",
                                   choice.record.variant, device.gpu.name));
  std::vector<Tuned> plain(parts.size());
  for_segments_at_once(
      segments, unproven, setup, "compiling plain variants",
      [&](size_t i, const Setup& own) { plain[i] = plain_part(segments.distinct[i].graph, own); });

  GpuWorker worker(device.gpu.ordinal, setup.worker);
  bool has_failed = false;
  for_segments(segments, unproven, setup, [&](size_t i, const Setup& own) {
    const ir::Graph graph = ir::with_batch(segments.distinct[i].graph, check_batch);
    runtime::Program& program = parts[i].program;
    KGEN_CHECK(take_names(program, segments.distinct[i].graph), "a segment has other tensors");
    const auto failure = failure_on_gpu(program, graph, plain[i].program, worker, own);
    if (!failure) return remember_pass({key_of_pass(program, check_batch, device), program}, own);

    own.progress.warn(kgen::format(
        "variant {} failed on the {}: {}\nThe slower plain variant runs in its place. `kgen tune` "
        "on this GPU finds the fastest one that works.",
        parts[i].record.variant, device.gpu.name, *failure));
    parts[i] = std::move(plain[i]);
    has_failed = true;
  });
  if (!has_failed) return choice;

  Tuned mended = link(choice, std::move(parts));
  label(mended.program, workload);
  if (choice.program.merged_binds)
    codegen::merge_binds(mended.program, device.target.compute_capability);
  return {std::move(mended), Choice::Source::kFallback, std::move(choice.segments)};
}

}  // namespace kgen::tuner
