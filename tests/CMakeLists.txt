find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

kgen_precompile(kgen_precompiled_for_tests <gmock/gmock.h>)
target_link_libraries(kgen_precompiled_for_tests PRIVATE GTest::gmock)

add_subdirectory(testing)

# The runtime looks for the emulator in ../lib, seen from the executable.
file(CREATE_LINK ../lib ${CMAKE_CURRENT_BINARY_DIR}/lib SYMBOLIC)

# The test folders mirror the product's.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM suites testing)
foreach(suite IN LISTS suites)
  add_subdirectory(${suite})
endforeach()
