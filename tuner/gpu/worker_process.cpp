// Requests and replies are CBOR maps on the child's standard input, which is a socket. An empty
// message is a sign of life.
#include "tuner/gpu/worker_process.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/error.h"

namespace kgen::tuner {
namespace {

using nlohmann::json;

const Channel& channel_to_parent() {
  static const Channel channel(STDIN_FILENO);
  return channel;
}

json answer_or_report(const std::function<json(const json&)>& answer, const Bytes& request) {
  try {
    return answer(json::from_cbor(request));
  } catch (const KernelError& error) {
    return {{"error", "kernel"}, {"message", error.what()}};
  } catch (const MachineError& error) {
    return {{"error", "machine"}, {"message", error.what()}};
  } catch (const std::bad_alloc&) {
    return {{"error", "machine"}, {"message", "the host has too little memory for the tensors"}};
  } catch (const std::exception& error) {
    return {{"error", "internal"}, {"message", error.what()}};
  }
}

[[noreturn]] void throw_reported(const json& reply) {
  const std::string message = reply.at("message");
  if (reply.at("error") == "kernel") throw KernelError(message);
  if (reply.at("error") == "machine") throw MachineError(message);
  throw InternalError("in the worker process: " + message);
}

}  // namespace

WorkerProcess::WorkerProcess(std::filesystem::path kgen, const char* command)
    : kgen_(std::move(kgen)), command_(command) {}

void WorkerProcess::start() {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
    throw MachineError(kgen::format("could not make a socket pair: {}", std::strerror(errno)));
  }
  channel_.emplace(sockets[0]);
  const Channel their_end(sockets[1]);
  // Whatever a driver prints must stay out of our JSON.
  const Process::Options options{.input = sockets[1], .output = STDERR_FILENO, .executable = kgen_};
  process_.emplace(std::vector<std::string>{"kgen", command_}, options);
}

void WorkerProcess::stop() {
  process_.reset();
  channel_.reset();
}

json WorkerProcess::call(const json& request, double first_limit_s, double later_limit_s) {
  try {
    if (!is_running()) start();
    channel_->send(json::to_cbor(request));
    json reply = await_reply(first_limit_s, later_limit_s);
    if (reply.contains("error")) throw_reported(reply);
    return reply;
  } catch (...) {
    stop();
    throw;
  }
}

json WorkerProcess::await_reply(double first_limit_s, double later_limit_s) {
  double limit_s = first_limit_s;
  while (channel_->wait(limit_s)) {
    const std::optional<Bytes> message = channel_->receive();
    if (!message) throw KernelError("the worker process " + process_->kill().text());
    if (!message->empty()) return json::from_cbor(*message);
    limit_s = later_limit_s;
  }
  throw KernelError(kgen::format("it hung: the device gave no answer in {:g} s", limit_s));
}

void serve_requests(const std::function<json(const json&)>& answer) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a hung kernel must not outlive an interrupted kgen
  const Channel& channel = channel_to_parent();
  while (const std::optional<Bytes> request = channel.receive()) {
    channel.send(json::to_cbor(answer_or_report(answer, *request)));
  }
}

void send_sign_of_life() { channel_to_parent().send({}); }

}  // namespace kgen::tuner
