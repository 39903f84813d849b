kgen_library(
  SOURCES command.cpp command.h compile.cpp console.cpp console.h doctor.cpp emit.cpp explain.cpp
    json_lines.cpp json_lines.h profile.cpp run.cpp shared_options.cpp shared_options.h tune.cpp
    calibrate.cpp import.cpp
    bench.cpp cache.cpp regress.cpp replay.cpp report.cpp result_text.cpp result_text.h schema.cpp
    file_guard.cpp file_guard.h
  USES compiler hardware ir runtime support tuner tuner/commands tuner/commands/calibrate
  LINKS Boost::program_options nlohmann_json::nlohmann_json)

add_executable(kgen main.cpp)
target_link_libraries(kgen PRIVATE kgen_cli)
add_dependencies(kgen kgen_emulator)
