add_subdirectory(report)
add_subdirectory(check)
add_subdirectory(gpu)
