kgen_library(
  SOURCES
    hoist_means.cpp
    near_certainty.cpp
    needless_maxima.cpp
    passes.h
    rewrite.cpp rewrite.h
    rewriter.cpp rewriter.h
    simplify.cpp
    split_moments.cpp
    tiny_values.cpp
    windows.cpp
  USES ir support)
