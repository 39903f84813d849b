#include "codegen/nvrtc/resources.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "support/error.h"

namespace kgen::codegen::nvrtc {
namespace {

using std::string_view;

constexpr size_t kNowhere = string_view::npos;
constexpr string_view kDigits = "0123456789";
constexpr int kWarpgroupThreads = 128;

// The pieces of `text` that follow each `marker`, up to the next one.
std::vector<string_view> sections_after(string_view text, string_view marker) {
  std::vector<string_view> sections;
  for (size_t at = text.find(marker); at != kNowhere;) {
    const size_t begin = at + marker.size();
    at = text.find(marker, begin);
    sections.push_back(text.substr(begin, at == kNowhere ? kNowhere : at - begin));
  }
  return sections;
}

// Takes the first number, and all before it, off `text`. Gives 0 if there is none.
int take_number(string_view& text) {
  text.remove_prefix(std::min(text.find_first_of(kDigits), text.size()));
  int value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  text.remove_prefix(end - text.data());
  return value;
}

// Gives 16 for " bytes stack frame" in "16 bytes stack frame, 0 bytes spill stores".
int number_before(string_view log, string_view label) {
  const size_t at = log.find(label);
  KGEN_CHECK(at != kNowhere, "ptxas's log has no '{}':\n{}", label, log);
  string_view number = log.substr(log.find_last_not_of(kDigits, at - 1) + 1);
  return take_number(number);
}

int max_threads(string_view entry) {
  const string_view head = entry.substr(0, entry.find('{'));
  const size_t at = std::min(head.find(".maxntid"), head.find(".reqntid"));
  if (at == kNowhere) return 0;
  string_view sizes = head.substr(at, head.find('\n', at) - at);
  int threads = 1;
  while (const int size = take_number(sizes)) threads *= size;
  return threads;
}

std::set<int> operands_of(string_view entry, string_view instruction) {
  std::set<int> operands;
  for (string_view rest : sections_after(entry, instruction)) operands.insert(take_number(rest));
  return operands;
}

int claimed_registers(string_view entry, const KernelResources& kernel) {
  const std::set<int> raised = operands_of(entry, "setmaxnreg.inc.sync.aligned.u32");
  if (raised.empty()) return 0;
  std::set<int> lowered = operands_of(entry, "setmaxnreg.dec.sync.aligned.u32");
  if (lowered.empty()) lowered = {kernel.registers};
  const int consumer_threads =
      std::max(kernel.max_threads - static_cast<int>(lowered.size()) * kWarpgroupThreads, 0);
  return std::reduce(lowered.begin(), lowered.end()) * kWarpgroupThreads +
         *raised.rbegin() * consumer_threads;
}

string_view log_of_kernel(string_view log, const std::string& name) {
  for (string_view section : sections_after(log, "Compiling entry function '")) {
    if (section.starts_with(name + "'")) return section;
  }
  KGEN_BUG("ptxas's log says nothing of kernel {}:\n{}", name, log);
}

}  // namespace

std::vector<KernelResources> read_resources(string_view ptx, string_view log) {
  std::vector<KernelResources> kernels;
  for (string_view entry : sections_after(ptx, ".entry ")) {
    KernelResources& kernel = kernels.emplace_back();
    kernel.name = entry.substr(0, entry.find_first_of("( \n"));
    const string_view report = log_of_kernel(log, kernel.name);
    kernel.registers = number_before(report, " registers, ");
    kernel.stack_bytes = number_before(report, " bytes stack frame");
    kernel.spill_bytes =
        number_before(report, " bytes spill stores") + number_before(report, " bytes spill loads");
    kernel.max_threads = max_threads(entry);
    kernel.claimed_registers = claimed_registers(entry, kernel);
  }
  return kernels;
}

std::vector<std::string> read_notes(string_view log) {
  std::vector<std::string> notes;
  for (string_view rest : sections_after(log, "(C75")) {
    notes.push_back(kgen::format("(C75{}", rest.substr(0, rest.find('\n'))));
  }
  return notes;
}

}  // namespace kgen::codegen::nvrtc
