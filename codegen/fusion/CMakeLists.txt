kgen_library(
  SOURCES
    emit.cpp emit.h
    epilogue.cpp epilogue.h
    lane_trades.cpp lane_trades.h
    layout.cpp layout.h
    loop_nests.cpp loop_nests.h
    store_order.cpp store_order.h
    values.cpp values.h
    work.cpp work.h
  USES codegen/base hardware ir support)
