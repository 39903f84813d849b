add_subdirectory(program)
add_subdirectory(tensor_io)

# Of the emulator, only the header of its extension: the library is opened at run time.
kgen_library(HOT
  SOURCES cache.cpp cache.h cache_entry.cpp cache_entry.h context.cpp context.h
          driver.cpp driver.h loaded_program.cpp loaded_program.h tensor_map.cpp tensor_map.h
          weight_set.cpp weight_set.h
  USES runtime/program support emulator/extension
  LINKS deps::cuda_headers ${CMAKE_DL_LIBS})

add_subdirectory(api)
