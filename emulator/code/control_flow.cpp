#include <algorithm>
#include <utility>

#include "emulator/code/passes.h"

namespace kgen::emulator {
namespace {

std::vector<uint32_t> successors(const Kernel& kernel, uint32_t index) {
  const Instruction& instruction = kernel.code[index];
  std::vector<uint32_t> next;
  if (instruction.flow == Flow::kBranch) next = {instruction.target};
  if (instruction.flow == Flow::kIndexedBranch) next = kernel.branch_tables[instruction.target];
  if (instruction.flow == Flow::kNext || instruction.is_guarded) next.push_back(index + 1);
  return next;
}

// Bourdoncle's weak topological order: a block follows its predecessors, back edges apart, and the
// blocks of a loop are contiguous. The order of the text will not do, since compilers move rarely
// taken blocks to the end.
class WeakTopologicalOrder {
 public:
  explicit WeakTopologicalOrder(std::vector<std::vector<uint32_t>> edges)
      : edges_(std::move(edges)), depth_(edges_.size(), kUnvisited) {
    visit(0);
  }

  const std::vector<uint32_t>& last_to_first() const { return reversed_; }

 private:
  static constexpr uint32_t kUnvisited = 0, kPlaced = UINT32_MAX;

  // Returns the least depth on the stack that can be reached from `block`.
  uint32_t visit(uint32_t block) {
    stack_.push_back(block);
    uint32_t head = depth_[block] = ++counter_;
    bool is_loop = false;
    for (uint32_t next : edges_[block]) {
      const uint32_t reached = depth_[next] == kUnvisited ? visit(next) : depth_[next];
      if (reached <= head) {
        head = reached;
        is_loop = true;
      }
    }
    if (head != depth_[block]) return head;

    depth_[block] = kPlaced;
    for (; stack_.back() != block; stack_.pop_back()) depth_[stack_.back()] = kUnvisited;
    stack_.pop_back();
    if (is_loop) {
      for (uint32_t next : edges_[block]) {
        if (depth_[next] == kUnvisited) visit(next);
      }
    }
    reversed_.push_back(block);
    return head;
  }

  std::vector<std::vector<uint32_t>> edges_;
  std::vector<uint32_t> depth_;
  std::vector<uint32_t> stack_;
  std::vector<uint32_t> reversed_;
  uint32_t counter_ = 0;
};

}  // namespace

std::vector<uint32_t> find_basic_blocks(const Kernel& kernel) {
  std::vector<uint32_t> starts = {0};
  for (uint32_t index = 0; index < kernel.code.size(); ++index) {
    if (kernel.code[index].flow == Flow::kNext) continue;
    starts.push_back(index + 1);
    for (uint32_t next : successors(kernel, index)) starts.push_back(next);
  }
  std::sort(starts.begin(), starts.end());
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  return starts;
}

void rank_for_reconvergence(Kernel& kernel, const std::vector<uint32_t>& block_starts) {
  std::vector<std::vector<uint32_t>> edges(block_starts.size() - 1);
  for (size_t block = 0; block < edges.size(); ++block) {
    for (uint32_t next : successors(kernel, block_starts[block + 1] - 1)) {
      const auto start = std::lower_bound(block_starts.begin(), block_starts.end(), next);
      edges[block].push_back(static_cast<uint32_t>(start - block_starts.begin()));
    }
  }
  const WeakTopologicalOrder order(std::move(edges));
  auto rank = static_cast<uint32_t>(kernel.code.size());
  for (uint32_t block : order.last_to_first()) {
    for (uint32_t index = block_starts[block + 1]; index-- > block_starts[block];) {
      kernel.code[index].rank = rank--;
    }
  }
}

}  // namespace kgen::emulator
