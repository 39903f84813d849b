kgen_library(
  SOURCES
    against_torch.cpp against_torch.h
    bench.cpp bench.h
    cliffs.cpp cliffs.h
    doctor.cpp doctor.h
    emit.cpp emit.h
    explain.cpp explain.h
    feed.cpp feed.h
    prepare.cpp prepare.h
    python.cpp python.h
    results.cpp results.h
    run.cpp run.h
  USES codegen compiler hardware ir runtime support tuner tuner/base tuner/check tuner/gate
    tuner/report tuner/search tuner/store
  LINKS nlohmann_json::nlohmann_json)

add_subdirectory(calibrate)
