#include "tuner/gate/regress.h"

#include <ctime>
#include <functional>
#include <utility>

#include "ir/print.h"
#include "support/error.h"
#include "support/quantile.h"
#include "tuner/base/identity.h"
#include "tuner/base/segment_work.h"
#include "tuner/choice.h"
#include "tuner/gate/baseline.h"
#include "tuner/profile/profile.h"
#include "tuner/profile/stack_frames.h"
#include "tuner/search/gpu_session.h"
#include "tuner/store/linking.h"
#include "tuner/store/program_files.h"

namespace kgen::tuner {
namespace {

using judge::Verdict;
using report::GateResult;
using runtime::Program;

// After an upgrade the cache misses. The variant that won before, as this kgen builds it, is then a
// fair opponent at the price of one compilation.
std::optional<Tuned> rebuild(const report::RunView& baseline, const Workload& workload,
                             Setup setup) {
  const auto variant_of = [](const report::LayerTime& segment) { return segment.variant; };
  setup.variants = {is_digest(baseline.variant)
                        ? join(baseline.layers, std::string(1, kVariantSeparator), variant_of)
                        : baseline.variant};
  try {
    Choice choice = choose_program(workload, setup);
    choice.record.variant = baseline.variant;
    return choice;
  } catch (const InputError&) {
    return std::nullopt;  // this kgen has no such variant
  } catch (const KernelError&) {
    return std::nullopt;  // or rejects it
  }
}

Tuned todays_program(const Workload& workload, const Setup& setup, const GateOptions& options) {
  if (options.program_file) return take_from_file(*options.program_file, workload, setup.device);
  // Even a noisy winner is taken as it is: it is the one that would ship.
  std::optional<Tuned> cached = options.tuning.force ? std::nullopt : find_tuned(workload, setup);
  return cached ? std::move(*cached) : tune(workload, setup, options.tuning).tuned;
}

// The graph's text may change with kgen, so only its outputs show that a baseline is out of date.
void check_baseline(const Baseline& baseline, const std::function<void()>& check) {
  try {
    check();
  } catch (const KernelError& error) {
    throw InputError(kgen::format(
        "the baseline {} does not compute what the spec does now ({}); if the spec has changed, "
        "`kgen regress --update` stores a new one",
        baseline.run.file, error.what()));
  }
}

class PairTimer : public judge::Timer {
 public:
  PairTimer(GpuSession& session, const Program& old_program, const Program& new_program)
      : session_(session), programs_{old_program, new_program} {}

  std::vector<Samples> time(const std::vector<int>& entrants, int trials) override {
    std::vector<Program> programs;
    for (const int entrant : entrants) programs.push_back(programs_[entrant]);
    return session_.time(programs, trials);
  }

 private:
  GpuSession& session_;
  std::vector<Program> programs_;
};

class Gate {
 public:
  Gate(const Workload& workload, const Setup& setup, const GateOptions& options, GateResult& result)
      : workload_(workload),
        setup_(setup),
        options_(options),
        result_(result),
        baseline_(read_baseline(options.baselines, workload)),
        segments_(compiler::cut_into_segments(workload.graph)) {}

  void run() {
    refuse_other_hardware();
    const Tuned today = choose_program();
    result_.old_variant = baseline_.run.variant;
    result_.new_variant = today.record.variant;
    note_change("the precision", baseline_.program.precision, today.program.precision);
    if (!options_.program_file)
      note_change("kgen's version", baseline_.run.version, kgen_version());
    options_.is_static ? count(today) : time(today.program);
    if (segments_.is_single() && !baseline_.run.layers.empty()) {
      result_.segments = {{segments_.distinct[0].layers, result_.ratio.value, result_.verdict}};
    }
  }

 private:
  void note_change(const char* what, const std::string& before, const std::string& now) {
    if (before != now)
      result_.notes.push_back(kgen::format("{} was {}, and is {} now", what, before, now));
  }

  void refuse_other_hardware() const {
    const report::RunView& run = baseline_.run;
    const Device& device = setup_.device;
    if (!options_.is_static && !run.is_measured()) {
      throw InputError(
          kgen::format("the baseline {} has never run on a GPU; give --static, or store "
                       "one with --update on a GPU",
                       run.file));
    }
    if (!options_.is_static && run.hardware != device.gpu.name) {
      throw InputError(
          kgen::format("the baseline {} was tuned on the {}, and this is the {}; keep a "
                       "folder of baselines for each GPU model",
                       run.file, run.hardware, device.gpu.name));
    }
    if (!runtime::runs_on(baseline_.program.architecture, device.target.compute_capability)) {
      throw InputError(kgen::format("the baseline {} is for {}; give that as --arch", run.file,
                                    baseline_.program.architecture));
    }
  }

  Tuned choose_program() {
    if (baseline_.run.is_measured() && !options_.program_file && !options_.tuning.force) {
      std::optional<Tuned> tuned = find_tuned(workload_, setup_);
      if (tuned && tuned->record.measurement) return std::move(*tuned);
      if ((tuned = rebuild(baseline_.run, workload_, setup_))) {
        result_.notes.emplace_back(
            "the cache has no measured winner, so the baseline's variant was built again");
        return std::move(*tuned);
      }
    }
    if (!options_.is_static || options_.program_file || options_.tuning.force)
      return todays_program(workload_, setup_, options_);

    // A tuning also tries what is slow to compile, so the baseline's variant may be a better one.
    Choice first = tuner::choose_program(workload_, setup_);
    if (first.source == Choice::Source::kCache || first.record.variant == baseline_.run.variant)
      return first;
    std::optional<Tuned> rebuilt = rebuild(baseline_.run, workload_, setup_);
    if (rebuilt && rebuilt->record.estimated_ms < first.record.estimated_ms) return *rebuilt;
    return first;
  }

  judge::Duel duel_on_gpu(const ir::Graph& graph, const Program& old_program, const Program& today,
                          const Setup& setup) const {
    GpuSession session(at_precision_of(today, at_precision_of(old_program, graph)), setup);
    check_baseline(baseline_, [&] { session.check(old_program); });
    session.check(today);

    setup.progress.advance("timing the baseline and the new program in turns", 0, 0);
    PairTimer timer(session, old_program, today);
    return judge::run_duel(timer, options_.threshold);
  }

  // The programs of each segment, old and new, if both are a model's and are cut as kgen cuts now.
  std::vector<std::pair<Program, Program>> pair_segments(const Program& today) const {
    std::vector<std::pair<Program, Program>> pairs;
    if (segments_.is_single()) return pairs;
    auto before = programs_of(baseline_.program, segments_), after = programs_of(today, segments_);
    for (size_t i = 0; before && after && i < before->size(); ++i) {
      (*before)[i].name = (*after)[i].name;
      pairs.emplace_back(std::move((*before)[i]), std::move((*after)[i]));
    }
    return pairs;
  }

  void time_segments(const Program& today) {
    const auto pairs = pair_segments(today);
    std::vector<size_t> changed;
    for (size_t i = 0; i < pairs.size(); ++i) {
      result_.segments.push_back({segments_.distinct[i].layers});
      if (pairs[i].first != pairs[i].second) changed.push_back(i);
    }
    for_segments(segments_, changed, setup_, [&](size_t i, const Setup& own) {
      const judge::Duel duel =
          duel_on_gpu(segments_.distinct[i].graph, pairs[i].first, pairs[i].second, own);
      result_.segments[i].ratio = duel.ratio.value;
      result_.segments[i].verdict = duel.verdict;
    });
  }

  void time(const Program& today) {
    note_change("the driver", baseline_.run.driver,
                "CUDA " + runtime::cuda_version_text(setup_.device.driver_version));
    const judge::Duel duel = duel_on_gpu(workload_.graph, baseline_.program, today, setup_);
    time_segments(today);
    result_.verdict = duel.verdict;
    result_.ratio = duel.ratio;
    result_.pairs = static_cast<int>(duel.new_ms.size());
    result_.figures = {{"median_ms", median(duel.old_ms), median(duel.new_ms), duel.verdict}};
  }

  static std::pair<Profile, Profile> profile_pair(const ir::Graph& graph,
                                                  const Program& old_program, const Program& today,
                                                  const Setup& setup) {
    const hardware::Gpu& gpu = setup.device.target;
    const Profile before = profile(graph, old_program, gpu, setup.progress);
    return {before, today == old_program ? before : profile(graph, today, gpu, setup.progress)};
  }

  std::pair<Profile, Profile> profile_both(const Program& today) {
    const auto pairs = pair_segments(today);
    if (pairs.empty()) return profile_pair(workload_.graph, baseline_.program, today, setup_);
    std::vector<Profile> old_parts, new_parts;
    for_segments(segments_, every_segment(segments_), setup_, [&](size_t i, const Setup& own) {
      const compiler::Segment& segment = segments_.distinct[i];
      const auto [before, after] =
          profile_pair(segment.graph, pairs[i].first, pairs[i].second, own);
      const double ratio = after.counted_ms() / before.counted_ms();
      result_.segments.push_back(
          {segment.layers, ratio, judge::classify(ratio, options_.threshold)});
      old_parts.push_back(before);
      new_parts.push_back(after);
    });
    return {join_profiles(old_parts, segments_, baseline_.program),
            join_profiles(new_parts, segments_, today)};
  }

  // Both are counted now, so that a change in how kgen counts falls on both.
  void count(const Tuned& today) {
    const ir::Graph& graph = workload_.graph;
    const Program& old_program = baseline_.program;
    const bool is_unchanged = today.program == old_program;
    if (baseline_.run.expression != ir::print(graph)) {
      check_baseline(baseline_,
                     [&] { check_whole_on_emulator(old_program, graph, setup_.progress); });
    }
    if (!today.record.is_checked() && !is_unchanged)
      check_whole_on_emulator(today.program, graph, setup_.progress);

    const auto [before, after] = profile_both(today.program);
    const double ratio = after.counted_ms() / before.counted_ms();
    result_.ratio = {ratio, ratio, ratio};
    result_.verdict = Verdict::kSame;
    add_figure("counted_ms", before.counted_ms(), after.counted_ms(), options_.threshold);
    add_figure("dram_bytes", before.dram_bytes(), after.dram_bytes(), options_.threshold);
    add_figure("launches", old_program.launches.size(), today.program.launches.size(), 0);
    add_figure("spill_bytes", spill_bytes(old_program), spill_bytes(today.program), 0);
  }

  static double spill_bytes(const Program& program) {
    double bytes = 0;
    for (const runtime::Module& module : program.modules) bytes += stack_frame_bytes(module.cubin);
    return bytes;
  }

  // One worse figure outweighs any that are better.
  void add_figure(const char* name, double before, double after, double threshold) {
    const Verdict verdict =
        before == after ? Verdict::kSame : judge::classify(after / before, threshold);
    result_.figures.push_back({name, before, after, verdict});
    if (verdict != Verdict::kSame && result_.verdict != Verdict::kSlower) result_.verdict = verdict;
  }

  const Workload& workload_;
  const Setup& setup_;
  const GateOptions& options_;
  GateResult& result_;
  Baseline baseline_;
  compiler::Segments segments_;
};

}  // namespace

GateResult regress(const Workload& workload, const Setup& setup, const GateOptions& options) {
  GateResult result{
      .name = workload.spec.name, .is_static = options.is_static, .threshold = options.threshold};
  const auto fail = [&](GateResult::Failure failure, const Error& error) {
    result.failure = failure;
    result.message = error.what();
  };
  try {
    if (!options.is_static) require_gpu(setup);
    Gate(workload, setup, options, result).run();
  } catch (const KernelError& error) {
    fail(GateResult::Failure::kWrongProgram, error);
  } catch (const InputError& error) {
    fail(GateResult::Failure::kBadInput, error);
  } catch (const MachineError& error) {
    fail(GateResult::Failure::kMachine, error);
  }
  return result;
}

std::filesystem::path update_baseline(const Workload& workload, const Setup& setup,
                                      const GateOptions& options) {
  if (!options.is_static) require_gpu(setup);
  Tuned today = todays_program(workload, setup, options);
  if (today.program.batch != workload.graph.batch) {
    throw InputError(
        kgen::format("that program was built for a batch of {}, and a baseline needs the spec's {}",
                     today.program.batch, workload.graph.batch));
  }
  if (!options.is_static) {
    measure_again(today, workload, setup);
  } else if (options.program_file) {
    today.record.check = check_whole_on_emulator(today.program, workload.graph, setup.progress);
    today.record.unix_time_s = std::time(nullptr);
  }
  return write_baseline(options.baselines, workload, today);
}

}  // namespace kgen::tuner
