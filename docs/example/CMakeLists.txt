cmake_minimum_required(VERSION 3.16)
project(kgen_example LANGUAGES C CXX)

find_package(kgen 0.1 REQUIRED)

add_executable(from_cache from_cache.c)
target_link_libraries(from_cache PRIVATE kgen::kgen)

add_executable(from_file from_file.cpp)
target_compile_features(from_file PRIVATE cxx_std_17)
target_link_libraries(from_file PRIVATE kgen::kgen)

add_executable(serve serve.cpp)
target_compile_features(serve PRIVATE cxx_std_17)
target_link_libraries(serve PRIVATE kgen::kgen)
