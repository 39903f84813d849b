// Both ends of the conversation with the worker process.
#include "tuner/gpu/worker.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "runtime/program/program_file.h"
#include "support/error.h"
#include "tuner/gpu/expected_outputs.h"

namespace kgen::tuner {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorRecipe, name, shape, distribution, spread)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tolerance, rms)

namespace {

using nlohmann::json;
using runtime::Program;

// Starting CUDA, drawing gigabytes of tensors and running the plain variant take longer than any
// other kernel should.
double set_up_limit_s(const WorkerOptions& options) {
  return std::max(10 * options.time_limit_s, 30.0);
}

json to_binary(std::span<const std::byte> bytes) {
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  return json::binary(Bytes(first, first + bytes.size()));
}

json make_request(const char* action, int ordinal, std::span<const Program> programs) {
  const std::string encoded = runtime::encode_programs(programs);
  return {{"action", action},
          {"ordinal", ordinal},
          {"programs", to_binary(std::as_bytes(std::span(encoded)))}};
}

json drawing_request(const char* action, int ordinal, std::span<const Program> programs,
                     std::span<const TensorRecipe> recipes) {
  json request = make_request(action, ordinal, programs);
  request["recipes"] = std::vector(recipes.begin(), recipes.end());
  return request;
}

json encode_tensors(const Tensors& tensors) {
  json list = json::array();
  for (const HostTensor& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"shape", tensor.shape},
                    {"values", to_binary(std::as_bytes(std::span(tensor.values)))}});
  }
  return list;
}

Tensors decode_tensors(const json& list) {
  Tensors tensors;
  for (const json& item : list) {
    const Bytes& bytes = item.at("values").get_binary();
    std::vector<float> values(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    tensors.push_back({item.at("name"), item.at("shape"), std::move(values)});
  }
  return tensors;
}

class Server {
 public:
  json answer(const json& request) {
    if (!context_) context_.emplace(runtime::Driver::open_gpu(), request.at("ordinal").get<int>());
    const Bytes& bytes = request.at("programs").get_binary();
    const std::vector<Program> programs = runtime::decode_programs(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, "a request");

    const json& action = request.at("action");
    if (action == "check") return check(programs.at(0), request.at("tolerance"));
    if (action == "time") return time(programs, request.at("trials"));
    const Tensors tensors = draw_tensors(request.at("recipes").get<std::vector<TensorRecipe>>());
    if (action == "run") {
      send_sign_of_life();
      return {{"outputs", encode_tensors(run_program(*context_, programs.at(0), tensors))}};
    }
    return set_expected(programs, tensors, request);
  }

 private:
  json set_expected(std::span<const Program> programs, const Tensors& tensors,
                    const json& request) {
    expected_.reset();
    operands_.emplace(*context_, programs.front(), tensors);
    Runner(programs.front(), *operands_).run_on_poison();
    const Bytes& cubin = request.at("comparison").get_binary();
    expected_.emplace(*context_, *operands_, std::string(cubin.begin(), cubin.end()));
    // Against itself, it fails only for what it has left unwritten.
    if (const auto failure = expected_->compare({}).failure) throw KernelError(*failure);
    for (const Program& nudged : programs.subspan(1)) {
      Runner(nudged, *operands_).run_on_poison();
      expected_->mark_unstable(request.at("stability_limit"));
    }
    return json::object();
  }

  json check(const Program& program, const Tolerance& tolerance) {
    Runner(program, operands_.value()).run_on_poison();
    send_sign_of_life();
    const Comparison comparison = expected_.value().compare(tolerance);
    json reply = {{"deviation", comparison.error},
                  {"max_absolute", comparison.max_absolute_error},
                  {"unstable_share", comparison.unstable_share}};
    if (comparison.failure) reply["failure"] = *comparison.failure;
    return reply;
  }

  json time(const std::vector<Program>& programs, int trials) {
    std::deque<Runner> runners;
    std::vector<const Runner*> order;
    for (const Program& program : programs) {
      order.push_back(&runners.emplace_back(program, operands_.value()));
    }
    return {{"samples", time_runners(*context_, order, trials, send_sign_of_life)}};
  }

  std::optional<runtime::Context> context_;
  std::optional<Operands> operands_;
  std::optional<ExpectedOutputs> expected_;
};

}  // namespace

GpuWorker::GpuWorker(int ordinal, WorkerOptions options)
    : ordinal_(ordinal), options_(std::move(options)), process_(options_.kgen, kWorkerCommand) {}

GpuWorker::~GpuWorker() = default;

json GpuWorker::call(const json& request, double first_limit_s) {
  if (!process_.is_running()) has_expected_ = false;
  return process_.call(request, first_limit_s, options_.time_limit_s);
}

void GpuWorker::send_expected() {
  KGEN_CHECK(expected_request_, "no outputs are expected yet");
  call(*expected_request_, set_up_limit_s(options_));
  has_expected_ = true;
}

json GpuWorker::call_with_expected(const json& request) {
  if (!process_.is_running() || !has_expected_) send_expected();
  return call(request, options_.time_limit_s);
}

Tensors GpuWorker::run(const Program& program, std::span<const TensorRecipe> recipes) {
  const json request = drawing_request("run", ordinal_, {&program, 1}, recipes);
  return decode_tensors(call(request, set_up_limit_s(options_)).at("outputs"));
}

void GpuWorker::set_expected(std::span<const Program> programs,
                             std::span<const TensorRecipe> recipes, double stability_limit) {
  json request = drawing_request("expect", ordinal_, programs, recipes);
  const std::string& cubin = comparison_cubin(programs.front().architecture);
  request["comparison"] = to_binary(std::as_bytes(std::span(cubin)));
  request["stability_limit"] = stability_limit;
  expected_request_ = std::make_unique<json>(std::move(request));
  send_expected();
}

Comparison GpuWorker::check(const Program& program, const Tolerance& tolerance) {
  json request = make_request("check", ordinal_, {&program, 1});
  request["tolerance"] = tolerance;
  const json reply = call_with_expected(request);
  Comparison comparison{.error = reply.at("deviation"),
                        .max_absolute_error = reply.at("max_absolute"),
                        .unstable_share = reply.at("unstable_share")};
  if (reply.contains("failure")) {
    comparison.failure = reply.at("failure");
    process_.stop();  // a wrong kernel may have written over the inputs too
  }
  return comparison;
}

std::vector<Samples> GpuWorker::time(std::span<const Program> programs, int trials) {
  json request = make_request("time", ordinal_, programs);
  request["trials"] = trials;
  return call_with_expected(request).at("samples");
}

void serve_as_worker() {
  Server server;
  serve_requests([&](const json& request) { return server.answer(request); });
}

}  // namespace kgen::tuner
