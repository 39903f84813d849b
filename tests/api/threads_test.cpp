// Handles shared among threads. This file is also built with ThreadSanitizer.
#include <deque>
#include <latch>
#include <string>
#include <thread>

#include "tests/api/fixture.h"

namespace kgen {
namespace {

constexpr int kThreads = 8;

template <typename Body>
void on_each_thread(Body body) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      body(index);
    });
  }
}

struct Shared {
  explicit Shared(const Device& device)
      : program(version1_program(device)),
        weights{Weights(program, SampleWeights(device, 1, 10).tensors),
                Weights(program, SampleWeights(device, 3, 20).tensors)} {
    for (int index = 0; index < kThreads; ++index) {
      calls.emplace_back(device, program, /*batch=*/1 + index, /*x_value=*/index);
    }
  }

  Program program;
  Weights weights[2];
  std::deque<SampleCall> calls;
};

TEST(Threads, EachGetsItsOwnResults) {
  const Device device = Device::emulator();
  const Shared shared(device);
  on_each_thread([&](int index) {
    for (int turn = index; turn < index + 20; ++turn) {
      shared.calls[index].launch(shared.program, shared.weights[turn % 2]);
      EXPECT_TRUE(shared.calls[index].gave(turn % 2 ? 6 * index + 20 : 2 * index + 10));
    }
  });
}

// This driver takes no lock, which would order the threads and so hide a race.
using ThreadsOnAGpu = RecordedGpu;

TEST_F(ThreadsOnAGpu, EachGetsItsOwnErrors) {
  recorder.is_recording = false;
  const Device device = Device::gpu();
  Shared shared(device);
  on_each_thread([&](int index) {
    SampleCall& call = shared.calls[index];
    const std::string stranger = "z" + std::to_string(index);
    for (int turn = 0; turn < 500; ++turn) {
      const auto launch = [&] { call.launch(shared.program, shared.weights[turn % 2]); };
      call.input.name = "x";
      launch();
      call.input.name = stranger.c_str();
      EXPECT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT, launch, {stranger}));
    }
  });
}

}  // namespace
}  // namespace kgen
