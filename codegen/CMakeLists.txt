add_subdirectory(nvrtc)
