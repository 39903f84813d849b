kgen_test(report_test SOURCES manifest_test.cpp LINKS kgen_tuner_report deps::yaml_cpp)
