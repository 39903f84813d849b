// Both ends of the conversation. The child gives a sign of life after each trial.
#include "tuner/commands/calibrate/rig_process.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "codegen/nvrtc/compile.h"
#include "tuner/commands/calibrate/rig.h"
#include "tuner/commands/calibrate/suite.h"

namespace kgen::calibrate {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Chip, compute_capability, sm_count, shared_bytes, l2_bytes,
                                   arena_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, cycles, clock_ghz, ns, event_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Power, driver_release, limit_w, drawn_w, throttle_reasons)

namespace {

using nlohmann::json;
using tuner::Bytes;

constexpr double kLeastOpeningS = 120;  // starting CUDA may take longer than any kernel should

class RigServer {
 public:
  json answer(const json& request) {
    if (!rig_) return open(request);
    const Bytes& bytes = request.at("image").get_binary();
    const std::string image(bytes.begin(), bytes.end());
    if (!request.contains("index")) {
      rig_->fill_input(image);
      return json::object();
    }
    const Timings timings = rig_->run(suite_.at(request.at("index")), image, request.at("seconds"));
    json reply = {{"rounds", timings.rounds}, {"trials", timings.trials}};
    if (timings.power) reply["power"] = *timings.power;
    return reply;
  }

 private:
  json open(const json& request) {
    const Chip chip = request.at("chip");
    if (request.at("is_gpu")) {
      context_.emplace(runtime::Driver::open_gpu(), request.at("ordinal").get<int>());
    } else {
      const runtime::Driver emulator = runtime::Driver::open_emulator();
      emulator.set_emulator_option("capability", chip.has_wgmma() ? "9.0" : "8.0");
      context_.emplace(emulator);
    }
    suite_ = make_suite(chip);
    rig_.emplace(*context_, chip, tuner::send_sign_of_life);
    return json::object();
  }

  std::optional<runtime::Context> context_;
  std::optional<Rig> rig_;
  std::vector<Benchmark> suite_;
};

}  // namespace

RigProcess::RigProcess(tuner::Device device, const Chip& chip, const tuner::WorkerOptions& options)
    : device_(std::move(device)),
      chip_(chip),
      time_limit_s_(options.time_limit_s),
      process_(options.kgen, kRigCommand) {}

Bytes RigProcess::image_of(const Kernel& kernel) const {
  const auto& code = codegen::nvrtc::compile(kernel.name, kernel.source, chip_.compute_capability);
  const std::string& image = device_.is_gpu() ? code.cubin : code.ptx;
  return {image.begin(), image.end()};
}

void RigProcess::start() {
  const json fill = {{"image", json::binary(image_of(fill_kernel()))}};
  process_.call({{"chip", chip_}, {"is_gpu", device_.is_gpu()}, {"ordinal", device_.gpu.ordinal}},
                std::max(time_limit_s_, kLeastOpeningS), time_limit_s_);
  process_.call(fill, time_limit_s_, time_limit_s_);
}

Timings RigProcess::run(size_t index, const Kernel& kernel, double seconds) {
  const json request = {
      {"index", index}, {"image", json::binary(image_of(kernel))}, {"seconds", seconds}};
  const json reply = process_.call(request, time_limit_s_, time_limit_s_);
  Timings timings{reply.at("rounds"), reply.at("trials")};
  if (reply.contains("power")) timings.power = reply.at("power").get<Power>();
  return timings;
}

void serve_as_rig() {
  RigServer server;
  tuner::serve_requests([&](const json& request) { return server.answer(request); });
}

}  // namespace kgen::calibrate
