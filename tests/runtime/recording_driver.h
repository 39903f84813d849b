// A driver library that poses as a GPU, runs nothing, and writes down what it is asked to do.
#pragma once

#include <cuda.h>

#include <string>
#include <vector>

struct RecordingDriver {
  int version = 13000;
  int device_count = 1;
  int compute_capability = 90;
  CUresult version_result = CUDA_SUCCESS;
  CUresult init_result = CUDA_SUCCESS;
  CUresult synchronize_result = CUDA_SUCCESS;
  CUresult allocate_result = CUDA_SUCCESS;

  // Without it the driver does nothing at all, so that it can be timed or shared among threads.
  bool is_recording = true;
  std::vector<std::string> calls;  // those that load, allocate, queue or wait
  int live_objects = 0;
  CUcontext launch_context = nullptr;  // that was current at the latest launch
};

extern "C" RecordingDriver* recording_driver();
