#include "tuner/gpu/expected_outputs.h"

#include <algorithm>
#include <vector>

#include "codegen/nvrtc/compile.h"
#include "tuner/check/stability.h"

namespace kgen::tuner {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksOnAnSm = 4;
constexpr int kLeastThreadElements = 64;

constexpr int number_of(ElementType type) { return static_cast<int>(type); }

static_assert(number_of(ElementType::kFp32) == 0 && number_of(ElementType::kFp16) == 1 &&
                  number_of(ElementType::kBf16) == 2 && number_of(ElementType::kInt64) == 3 &&
                  number_of(ElementType::kInt32) == 4 && number_of(ElementType::kBool) == 5 &&
                  std::size(kElementTypes) == 6,
              "compare.cuh must list and decode the same types");

int most_blocks(const runtime::Context& context) {
  return kBlocksOnAnSm * context.device().sm_count;
}

}  // namespace

class ExpectedOutputs::DevicePairing : public Pairing {
 public:
  DevicePairing(const ExpectedOutputs& outputs, const Operands::Output& output)
      : outputs_(outputs),
        type_(output.type),
        actual_(output.buffer.address()),
        expected_(outputs.expected_.at(output.name)) {}

  Moments expected_moments(double pivot) const override {
    return sum<Moments>("expected_moments", pivot);
  }
  Differences differences(double scale) const override {
    return sum<Differences>("differences", scale);
  }
  std::pair<float, float> at(int64_t index) const override {
    const auto element_of = [&](CUdeviceptr tensor) {
      std::string bytes(element_bytes(type_), '\0');
      outputs_.context_.download(bytes.data(), tensor + index * bytes.size(), bytes.size());
      return decode_marked(bytes, type_).front();
    };
    return {element_of(actual_), element_of(expected_.address())};
  }

 private:
  template <typename Sums>
  Sums sum(const char* kernel, double parameter) const {
    const runtime::Context& context = outputs_.context_;
    const runtime::Driver& driver = context.driver();
    CUdeviceptr actual = actual_, expected = expected_.address(), sums = outputs_.sums_.address();
    int64_t count = expected_.bytes() / element_bytes(type_);
    int type = number_of(type_);
    std::vector<Sums> parts(
        std::clamp<int64_t>(count / kThreads / kLeastThreadElements, 1, most_blocks(context)));

    CUfunction function = outputs_.module_.kernel(kernel);
    void* arguments[] = {&actual, &expected, &count, &parameter, &sums, &type};
    driver.check(driver->cuLaunchKernel(function, parts.size(), 1, 1, kThreads, 1, 1, 0, nullptr,
                                        arguments, nullptr),
                 "compare the outputs");
    context.synchronize();
    context.download(parts.data(), sums, parts.size() * sizeof(Sums));
    Sums all{};
    for (const Sums& part : parts) all.merge(part);
    return all;
  }

  const ExpectedOutputs& outputs_;
  ElementType type_;
  CUdeviceptr actual_;
  const runtime::Buffer& expected_;
};

const std::string& comparison_cubin(const std::string& architecture) {
  const std::string source =
      kgen::format("constexpr unsigned kThreads = {};\n{}", kThreads, comparison_source());
  const int capability = std::stoi(architecture.substr(architecture.find('_') + 1));
  return codegen::nvrtc::compile("compare", source, capability).cubin;
}

ExpectedOutputs::ExpectedOutputs(const runtime::Context& context, const Operands& operands,
                                 const std::string& cubin)
    : context_(context),
      operands_(operands),
      module_(context, "compare", cubin),
      sums_(context, most_blocks(context) * static_cast<int64_t>(sizeof(Differences))) {
  const runtime::Driver& driver = context.driver();
  for (const Operands::Output& output : operands.outputs()) {
    const int64_t bytes = output.buffer.bytes();
    const runtime::Buffer& copy = expected_.try_emplace(output.name, context, bytes).first->second;
    driver.check(driver->cuMemcpyDtoDAsync(copy.address(), output.buffer.address(), bytes, nullptr),
                 "keep the expected outputs");
  }
}

void ExpectedOutputs::mark_unstable(double limit) {
  for (const Operands::Output& output : operands_.outputs()) {
    runtime::Buffer& kept = expected_.at(output.name);
    std::vector<float> expected = decode_marked(kept.download_bytes(0, kept.bytes()), output.type);
    tuner::mark_unstable(expected, output.buffer.download(output.type), limit);
    kept.upload_bytes(encode_marked(expected, output.type));
  }
}

Comparison ExpectedOutputs::compare(const Tolerance& tolerance) const {
  Comparison comparison;
  for (const Operands::Output& output : operands_.outputs()) {
    comparison.add(output.name, output.shape, DevicePairing(*this, output), tolerance,
                   output.format);
  }
  return comparison;
}

}  // namespace kgen::tuner
