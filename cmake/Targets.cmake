# The two kinds of target that kgen is made of.

add_library(kgen_options INTERFACE)
target_include_directories(kgen_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(kgen_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
  $<$<BOOL:${KGEN_WARNINGS_AS_ERRORS}>:-Werror>)
target_link_options(kgen_options INTERFACE LINKER:--gc-sections)
if(NOT KGEN_SANITIZERS)  # they intercept the shared C++ library's calls
  target_link_options(kgen_options INTERFACE -static-libstdc++ -static-libgcc)
endif()

# kgen_precompile(<name> <headers>...): a target whose precompiled headers others reuse. Parsing them
# is most of what compiling a file costs.
function(kgen_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE kgen_options)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional> <set>
    <span> <string> <variant> <vector> <nlohmann/json.hpp> ${ARGN})
endfunction()

kgen_precompile(kgen_precompiled)
target_compile_options(kgen_precompiled PRIVATE $<$<CONFIG:>:-Og>)

# Fails unless each project header that `sources` include is in one of `folders`. To other top-level
# folders, `runtime` stands for all that is under it, though `runtime/program` opens only itself.
# Inside one, each subfolder that is a library must be named.
function(kgen_check_layering sources folders)
  file(RELATIVE_PATH here ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^[a-z_]+" top ${here})
  list(JOIN folders "|" allowed)
  foreach(source IN LISTS sources)
    if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${source})
      continue()  # generated
    endif()
    file(STRINGS ${source} includes REGEX "^#include \"[a-z_]+/")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]*).*" "\\1")
    foreach(header IN LISTS includes)
      cmake_path(GET header PARENT_PATH library)
      while(NOT EXISTS ${PROJECT_SOURCE_DIR}/${library}/CMakeLists.txt)
        cmake_path(GET library PARENT_PATH library)
      endwhile()
      if(library STREQUAL here OR library IN_LIST folders OR
          (NOT header MATCHES "^${top}/" AND header MATCHES "^(${allowed})(/|\\.h)"))
        continue()
      endif()
      message(FATAL_ERROR "${here}/${source} includes ${header}, but may use only: ${folders}")
    endforeach()
  endforeach()
endfunction()

# kgen_library([HOT] SOURCES <files> [USES <folders>] [LINKS <third-party targets>])
#
# The static library of the current folder: `runtime/program` makes `kgen_runtime_program`. It may
# include the headers of the folders under USES and no others, and those must be added before it.
# Without a build type, HOT code is compiled for speed and the rest for a short build.
function(kgen_library)
  cmake_parse_arguments(arg "HOT" "" "SOURCES;USES;LINKS" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE "/" "_" target kgen_${folder})
  kgen_check_layering("${arg_SOURCES}" "${arg_USES}")

  list(TRANSFORM arg_USES REPLACE "/" "_")
  list(TRANSFORM arg_USES PREPEND kgen_)
  foreach(used IN LISTS arg_USES)
    if(NOT TARGET ${used})
      message(FATAL_ERROR "${folder} uses ${used}, which comes after it")
    endif()
  endforeach()
  add_library(${target} STATIC ${arg_SOURCES})
  target_link_libraries(${target} PUBLIC kgen_options ${arg_USES} ${arg_LINKS})
  if(NOT CMAKE_BUILD_TYPE)
    target_compile_options(${target} PRIVATE $<IF:$<BOOL:${arg_HOT}>,-O2,-Og>)
  endif()
  if(NOT arg_HOT)  # GCC 12 crashes on headers that were precompiled at another level
    target_precompile_headers(${target} REUSE_FROM kgen_precompiled)
  endif()
endfunction()

# kgen_test(<name> SOURCES <files> [LINKS <targets>] [DEPENDS <targets>] [LABELS <labels>])
#
# A GoogleTest program, build/tests/bin/<name>, and one CTest entry for each test in it.
function(kgen_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS;DEPENDS;LABELS" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE kgen_testing GTest::gtest_main ${arg_LINKS})
  target_precompile_headers(${name} REUSE_FROM kgen_precompiled_for_tests)
  target_compile_options(${name} PRIVATE -fPIC)  # as those headers were
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 900 LABELS "${arg_LABELS}")
endfunction()
