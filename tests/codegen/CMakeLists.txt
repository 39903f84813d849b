add_library(kgen_codegen_testing STATIC harness.cpp)
target_link_libraries(kgen_codegen_testing PUBLIC kgen_testing kgen_tuner_commands kgen_sass)

kgen_test(codegen_test
  SOURCES attention_test.cpp barrier_test.cpp design_test.cpp exact_test.cpp headline_test.cpp layers_test.cpp
    layout_test.cpp plain_test.cpp planted_bugs_test.cpp prologue_test.cpp recipe_test.cpp
    registers_test.cpp rereads_test.cpp windows_test.cpp work_test.cpp
  LINKS kgen_codegen_testing
  DEPENDS kgen_emulator)

kgen_test(codegen_sweep_test
  SOURCES every_tile_test.cpp
  LINKS kgen_codegen_testing
  DEPENDS kgen_emulator
  LABELS slow)
