kgen_library(HOT
  SOURCES
    cost.cpp cost.h
    evaluate.h
    geometry.h
    graph.cpp graph.h
    map_ops.cpp map_ops.h
    print.cpp print.h
    verify.h
  USES support
  LINKS deps::llvm_adt)
