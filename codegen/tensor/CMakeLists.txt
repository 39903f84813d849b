kgen_library(
  SOURCES
    box_feed.cpp
    design.cpp design.h
    effort.cpp effort.h
    feed.cpp feed.h
    flat_feeds.cpp
    folded_taps.cpp folded_taps.h
    fragment_maps.cpp fragment_maps.h
    halo_feed.cpp halo_feed.h
    instruction.cpp instruction.h
    layer.cpp layer.h
    linear_feed.cpp
    mainloop_rereads.cpp mainloop_rereads.h
    mainloop_source.cpp mainloop_source.h
    mainloop_work.cpp mainloop_work.h
    pixel_rows.cpp pixel_rows.h
    planar_feed.cpp
    products.cpp products.h
    prologue.cpp prologue.h
    registers.cpp registers.h
    step_code.cpp step_code.h
    tensor_kernel.cpp tensor_kernel.h
    tensor_layout.cpp tensor_layout.h
    tile.cpp tile.h
    tile_choices.cpp tile_choices.h
    tile_space.cpp tile_space.h
    wgmma_code.cpp wgmma_code.h
  USES codegen/base codegen/fusion codegen/kernel hardware ir runtime/program support)
