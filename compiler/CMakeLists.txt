kgen_library(
  SOURCES
    document.cpp document.h
    limits.cpp limits.h
    lower.cpp lower.h
    lowering/arguments.cpp lowering/arguments.h
    lowering/batch.cpp lowering/batch.h
    lowering/chain.cpp lowering/chain.h
    lowering/elementwise.cpp
    lowering/layers.cpp
    lowering/norms.cpp
    lowering/ops.h
    lowering/pools.cpp
    lowering/reductions.cpp
    lowering/shapes.cpp
    rewrite.cpp rewrite.h
    spec.cpp spec.h
    value.cpp value.h
  USES ir support
  LINKS deps::yaml_cpp)
