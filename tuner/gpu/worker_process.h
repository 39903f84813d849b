// A child process that answers requests, and can be killed whatever it is doing.
#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "support/process.h"
#include "tuner/gpu/channel.h"

namespace kgen::tuner {

class WorkerProcess {
 public:
  // The child is `kgen COMMAND`. A call starts one if none is running.
  WorkerProcess(std::filesystem::path kgen, const char* command);

  bool is_running() const { return process_.has_value(); }
  void stop();

  // The child has `first_limit_s` for its reply or a sign of life, and `later_limit_s` after each
  // sign. Throws what the child threw, or KernelError if it dies or hangs, and then it is stopped.
  nlohmann::json call(const nlohmann::json& request, double first_limit_s, double later_limit_s);

 private:
  void start();
  nlohmann::json await_reply(double first_limit_s, double later_limit_s);

  std::filesystem::path kgen_;
  const char* command_;
  std::optional<Channel> channel_;
  std::optional<Process> process_;
};

// The child's side. It serves until its parent stops it or ends.
void serve_requests(const std::function<nlohmann::json(const nlohmann::json&)>& answer);
void send_sign_of_life();

}  // namespace kgen::tuner
