option(TFCKPT_BENCH "Build the benchmark's C drivers" OFF)
if(NOT TFCKPT_BENCH)
  return()
endif()

# Each drivers/NAME.c is the program bench_NAME, which the harness runs as Driver("NAME", ...).
add_custom_target(bench_drivers)
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)
foreach(source IN LISTS drivers)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE tfckpt_static ${TFCKPT_DEPENDENCIES})
  add_dependencies(bench_drivers bench_${name})
endforeach()
