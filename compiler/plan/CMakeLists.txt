kgen_library(
  SOURCES
    assign_strides.cpp assign_strides.h
    blocks.cpp blocks.h
    cancel_shifts.cpp cancel_shifts.h
    domain.cpp domain.h
    fuse.cpp fuse.h
    grow.cpp grow.h
    input_maps.cpp input_maps.h
    layer_input.cpp layer_input.h
    make_plans.cpp make_plans.h
    matmuls.cpp matmuls.h
    patches.cpp patches.h
    policy.cpp policy.h
    reduce_first.cpp reduce_first.h
    runs.cpp runs.h
    split_sums.cpp split_sums.h
    two_passes.cpp two_passes.h
    unfold.cpp unfold.h
  USES compiler/rewrites hardware ir support)
