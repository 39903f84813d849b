kgen_test(cli_test
  SOURCES cli_test.cpp
  LINKS kgen_tuner nlohmann_json::nlohmann_json
  DEPENDS kgen scripted_driver)
