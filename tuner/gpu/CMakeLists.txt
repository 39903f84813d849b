kgen_library(
  SOURCES channel.cpp channel.h lock.cpp lock.h timer.cpp timer.h worker.cpp worker.h
    worker_process.cpp worker_process.h
  USES runtime runtime/program support tuner/check tuner/report
  LINKS nlohmann_json::nlohmann_json)
