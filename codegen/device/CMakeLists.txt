# These headers are part of every generated source, so the library carries their text.
set(cases "")
foreach(stem async attention depthwise direct feed filter geometry mainloop math memory merged
    panel_layout panels persistent pool product reduce)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${stem}.cuh)
  file(READ ${stem}.cuh text)
  string(APPEND cases "  if (stem == \"${stem}\") return R\"cuh(${text})cuh\";\n")
endforeach()
configure_file(headers.cpp.in headers.cpp @ONLY)

kgen_library(SOURCES headers.cpp headers.h USES support)
