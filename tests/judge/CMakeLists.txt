kgen_test(judge_test SOURCES judge_test.cpp LINKS kgen_tuner_judge)
