#include "codegen/merge_binds.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "codegen/base/arithmetic.h"
#include "codegen/base/text.h"
#include "codegen/device/headers.h"
#include "codegen/nvrtc/compile.h"
#include "support/error.h"

namespace kgen::codegen {
namespace {

using runtime::MergedBinds;
using runtime::Pointer;

constexpr size_t kFewLaunches = 4;
constexpr int kCopyThreads = 256;

// The launches of one kernel, which differ only in their addresses.
struct Job {
  std::string function;
  std::string arguments;  // in terms of `own`, the addresses of one launch
  int threads = 0;
  int64_t blocks = 0;

  auto operator<=>(const Job&) const = default;
};
using Repeats = std::vector<std::vector<Pointer>>;
using Stage = llvm::MapVector<Job, Repeats, std::map<Job, unsigned>>;

class Merger {
 public:
  explicit Merger(const runtime::Program& program) : program_(program) {
    for (const runtime::Launch& launch : program.bind_launches) add(launch);
    for (int weight = 0; weight < std::ssize(program.weights); ++weight) {
      if (program.is_read_by_launches(weight)) add_copy(weight);
    }
  }

  size_t unmerged_count() const { return unmerged_count_; }

  MergedBinds build(int compute_capability) && {
    for (const auto& [number, stage] : stages_) {
      for (const auto& [job, repeats] : stage) write(job, repeats);
      end_kernel();
    }
    const std::string name = "merged_binds";
    const std::string source =
        device_headers({"math", "memory", "reduce", "filter", "panel_layout", "panels", "geometry",
                        "direct", "depthwise", "pool", "merged"}) +
        code_.text();
    const nvrtc::Compiled& compiled = nvrtc::compile(name, source, compute_capability);
    return {{name, compiled.cubin, compiled.ptx}, std::move(launches_)};
  }

 private:
  void add(const runtime::Launch& launch) {
    const runtime::BindCode& code = launch.bind_code.value();
    const auto [found, is_new] = namespaces_.try_emplace(code.source, namespaces_.size());
    if (is_new) code_.line("namespace job_{} {{\n\n{}}}\n\n", found->second, code.source);

    Job job{kgen::format("job_{}::run_block", found->second), "", launch.threads,
            launch.grid.blocks(program_.batch, /*sm_count=*/1)};
    std::vector<Pointer> addresses;
    for (const runtime::Argument& argument : launch.arguments) {
      const auto* pointer = std::get_if<Pointer>(&argument);
      job.arguments += pointer ? kgen::format(", own[{}]", addresses.size())
                               : kgen::format(", {}", program_.batch);
      if (pointer) addresses.push_back(*pointer);
    }
    stages_[code.stage][job].push_back(std::move(addresses));
    ++unmerged_count_;
  }

  void add_copy(int weight) {
    const int64_t bytes = program_.bytes_at(program_.weights[weight], program_.batch);
    const Job job{kgen::format("copy_weight<{}, {}>", bytes, kCopyThreads), ", own[0], own[1]",
                  kCopyThreads, ceil_div(bytes, kVectorBytes * kCopyThreads)};
    stages_[0][job].push_back({Pointer::weight(weight), {runtime::Space::kCopy, weight}});
    ++unmerged_count_;
  }

  // Gives the job the kernel's next blocks. What that has no room for goes into another kernel.
  void write(const Job& job, llvm::ArrayRef<std::vector<Pointer>> repeats) {
    const int64_t arity = std::ssize(repeats.front());
    const int64_t count =
        std::min({std::ssize(repeats),
                  (MergedBinds::Launch::kMaxAddresses - std::ssize(launch_.addresses)) / arity,
                  (std::numeric_limits<int>::max() - launch_.blocks) / job.blocks});
    KGEN_CHECK(count > 0 || launch_.blocks > 0, "{} is too large for one launch", job.function);
    if (count > 0) {
      body_.open(kgen::format("if (const unsigned block = blockIdx.x - {}; block < {})",
                              launch_.blocks, count * job.blocks));
      body_.line("const Address* own = addresses.at + {} + block / {} * {};",
                 launch_.addresses.size(), job.blocks, arity);
      body_.line("if (threadIdx.x < {}) {}({{block % {}}}{});", job.threads, job.function,
                 job.blocks, job.arguments);
      body_.line("return;");
      body_.close();
    }
    launch_.blocks += static_cast<int>(count * job.blocks);
    launch_.threads = std::max(launch_.threads, job.threads);
    for (const std::vector<Pointer>& own : repeats.take_front(count))
      llvm::append_range(launch_.addresses, own);
    if (count == std::ssize(repeats)) return;
    end_kernel();
    write(job, repeats.drop_front(count));
  }

  void end_kernel() {
    launch_.kernel = kgen::format("bind_stage_{}", launches_.size());
    code_.open(kgen::format("{}const __grid_constant__ Addresses<{}> addresses)",
                            kernel_head({.kernel = launch_.kernel, .threads = launch_.threads}),
                            launch_.addresses.size()));
    code_.append(std::exchange(body_, {}).text());
    code_.close("\n");
    launches_.push_back(std::exchange(launch_, {}));
  }

  const runtime::Program& program_;
  std::map<std::string_view, size_t> namespaces_;  // by the source that they hold
  std::map<int, Stage> stages_;
  size_t unmerged_count_ = 0;

  Code code_;
  std::vector<MergedBinds::Launch> launches_;
  Code body_;  // of the kernel in the making
  MergedBinds::Launch launch_;
};

}  // namespace

// The parameter hides the built-in variable.
std::string as_block_function(std::string text, const runtime::Launch& launch) {
  const std::string head = kernel_head(launch);
  const size_t start = text.find(head);
  text.resize(text.find("\n}\n", start) + 3);
  return text.replace(start, head.size(),
                      "__device__ __forceinline__ void run_block(uint3 blockIdx, ");
}

void merge_binds(runtime::Program& program, int compute_capability) {
  Merger merger(program);
  if (merger.unmerged_count() <= kFewLaunches) return;
  program.merged_binds = std::move(merger).build(compute_capability);
  const std::optional<std::string> defect = runtime::find_defect(program);
  KGEN_CHECK(!defect, "merging the binds of {} gave a bad program: {}", program.name, *defect);
}

}  // namespace kgen::codegen
