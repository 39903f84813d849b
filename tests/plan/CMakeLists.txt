kgen_test(plan_test SOURCES plan_test.cpp snapshot_test.cpp LINKS kgen_codegen_testing)
