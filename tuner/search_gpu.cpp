#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/parallel.h"
#include "tuner/check/reference.h"
#include "tuner/report/manifest.h"
#include "tuner/report/statistics.h"
#include "tuner/search.h"

namespace kgen::tuner {
namespace {

constexpr int kScreeningTrials = 15;
constexpr int kFinalTrials = 40;
constexpr size_t kFinalists = 4;
// A candidate further behind the leader than this will not catch up through luck or a warmer GPU.
constexpr double kFinalistRatio = 1.25;

struct Survivor {
  Candidate* candidate;
  Verdict verdict;
};

// Why the work failed, if a candidate is to blame: it faulted, hung, or wants more than the GPU
// has.
std::optional<std::string> error_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const KernelError& error) {
    return error.what();
  } catch (const MachineError& error) {
    return error.what();
  }
}

class GpuSearch {
 public:
  GpuSearch(const ir::Graph& graph, Sweep& sweep, GpuWorker& worker, Progress& progress)
      : batch_(graph.batch),
        sweep_(sweep),
        worker_(worker),
        progress_(progress),
        tolerance_(establish_baseline(graph, *sweep.plain().program, worker, progress)) {}

  // Checks and briefly times the contenders, the most promising first.
  void screen(const Budget& budget) {
    const std::span<Candidate* const> ranking = sweep_.contenders();
    bool has_tried = false;
    for (size_t i = 0; i < ranking.size(); ++i) {
      Candidate& candidate = *ranking[i];
      if (has_tried && budget.is_spent() && !sweep_.is_plain(candidate)) continue;
      progress_.advance("compiling, checking and timing variants", i, std::ssize(ranking));
      // The cores rest while the GPU is timed: a late launch would count as the kernel's time.
      if (candidate.outcome == Outcome::kUntried) {
        Progress silent;
        sweep_.compile(ranking.subspan(i, std::min<size_t>(core_count(), ranking.size() - i)),
                       silent);
      }
      if (!candidate.program) continue;
      has_tried = true;
      attempt(candidate, [&] { screen(candidate); });
    }
    sort_by_median(survivors_);
  }

  // Times the leaders again, interleaved, since the GPU's clock moves during a sweep.
  void rank_finalists() {
    std::vector<runtime::Program> programs;
    for (const Survivor& survivor : survivors_) {
      const double limit_ms = kFinalistRatio * *survivors_.front().candidate->median_ms;
      if (programs.size() == kFinalists || *survivor.candidate->median_ms > limit_ms) break;
      programs.push_back(*survivor.candidate->program);
    }
    if (programs.size() < 2) return;

    progress_.advance("timing the finalists", 0, 0);
    const auto error = error_of([&] {
      const std::vector<Samples> samples = worker_.time(programs, kFinalTrials);
      for (size_t i = 0; i < samples.size(); ++i) {
        survivors_[i].candidate->median_ms = report::summarize(samples[i]).median;
      }
      sort_by_median(std::span(survivors_).first(samples.size()));
    });
    if (error) progress_.warn("the finalists keep their first ranking: " + *error);
  }

  // The samples that chose a winner flatter it, so its figures come from a fresh run.
  Winner measure_winner() {
    for (const auto& [candidate, verdict] : survivors_) {
      progress_.advance(kgen::format("timing {}", candidate->variant), 0, 0);
      Winner winner{candidate, {batch_, tolerance_.rms, verdict.error, verdict.max_absolute_error}};
      attempt(*candidate, [&] {
        winner.samples_ms = time(*winner.candidate, report::CudaEventsProtocol::kTrials);
      });
      if (candidate->outcome == Outcome::kPassed) return winner;
    }
    sweep_.fail_for_want_of_winner();
  }

 private:
  static void sort_by_median(std::span<Survivor> survivors) {
    std::stable_sort(survivors.begin(), survivors.end(), [](const Survivor& a, const Survivor& b) {
      return *a.candidate->median_ms < *b.candidate->median_ms;
    });
  }

  void attempt(Candidate& candidate, const std::function<void()>& work) {
    if (const auto error = error_of(work)) candidate.fail(*error, progress_);
  }

  Samples time(const Candidate& candidate, int trials) {
    return worker_.time({&*candidate.program, 1}, trials).front();
  }

  void screen(Candidate& candidate) {
    Verdict verdict = worker_.check(*candidate.program, tolerance_);
    if (verdict.failure) throw KernelError(*verdict.failure);
    candidate.median_ms = report::summarize(time(candidate, kScreeningTrials)).median;
    candidate.outcome = Outcome::kPassed;
    survivors_.push_back({&candidate, std::move(verdict)});
  }

  int64_t batch_;
  Sweep& sweep_;
  GpuWorker& worker_;
  Progress& progress_;
  Tolerance tolerance_;
  std::vector<Survivor> survivors_;
};

}  // namespace

Tolerance establish_baseline(const ir::Graph& graph, const runtime::Program& plain,
                             GpuWorker& worker, Progress& progress) {
  const ir::Graph small = at_small_batch(graph);
  progress.advance(kgen::format("evaluating the reference at batch {}", small.batch), 0, 0);
  const Reference reference = make_reference(small);

  progress.advance("running the plain variant", 0, 0);
  try {
    const Verdict verdict =
        compare(worker.run(plain, recipes_for(small)), reference.expected, reference.tolerance);
    if (verdict.failure) throw KernelError(*verdict.failure);
    worker.set_baseline(plain, recipes_for(graph));
  } catch (const KernelError& error) {
    throw KernelError(kgen::format(
        "the plain variant, against which all others are checked, fails on this GPU: {}",
        error.what()));
  }

  // A count of elements grows with the batch.
  Tolerance tolerance = reference.tolerance;
  tolerance.misplaced = tolerance.misplaced * graph.batch / small.batch;
  return tolerance;
}

Winner search_on_gpu(const ir::Graph& graph, Sweep& sweep, const Budget& budget, GpuWorker& worker,
                     Progress& progress) {
  GpuSearch search(graph, sweep, worker, progress);
  search.screen(budget);
  search.rank_finalists();
  return search.measure_winner();
}

}  // namespace kgen::tuner
