kgen_test(cli_test
  SOURCES batches_test.cpp cache_test.cpp cli_test.cpp description_test.cpp files_test.cpp gate_test.cpp
    models_test.cpp same_program_test.cpp types_test.cpp
  LINKS kgen::kgen kgen_tuner_commands toy nlohmann_json::nlohmann_json
  DEPENDS kgen scripted_driver)
