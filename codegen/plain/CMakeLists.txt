kgen_library(
  SOURCES
    direct_layout.cpp direct_layout.h
    direct_source.cpp direct_source.h
    patch.cpp patch.h
    patch_pool_source.cpp patch_pool_source.h
    pixels.cpp pixels.h
    plain_layout.cpp plain_layout.h
    plain_source.cpp plain_source.h
    schedule_plain.cpp schedule_plain.h
    spread.cpp spread.h
    transposing_layout.cpp transposing_layout.h
    window_source.cpp window_source.h
  USES codegen/base codegen/fusion codegen/kernel hardware ir runtime/program support)
