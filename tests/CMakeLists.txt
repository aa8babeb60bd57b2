option(TFCKPT_TESTS "Build the C tests" OFF)
if(NOT TFCKPT_TESTS)
  return()
endif()

find_library(CMOCKA_LIBRARY cmocka REQUIRED)

add_library(test_support STATIC c/support.c)
target_include_directories(test_support PUBLIC c ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC tfckpt_static ${CMOCKA_LIBRARY})

# Each c/FOLDER/test_NAME.c is a program that tests src/FOLDER, inner functions included.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS c/test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_link_options(test_flusher PRIVATE LINKER:--wrap=fdatasync LINKER:--wrap=posix_fadvise)
target_link_options(test_fork PRIVATE LINKER:--wrap=tfckpt_http_open)

# Those in c/whole/ run every job, and stand between the library and some functions that it calls.
add_library(test_workloads STATIC c/whole/inputs.c c/whole/workloads.c)
target_link_libraries(test_workloads PUBLIC test_support)
function(run_workloads test)
  list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
  target_link_libraries(${test} PRIVATE test_workloads)
  target_link_options(${test} PRIVATE ${ARGN})
endfunction()
run_workloads(test_threads pthread_create)
run_workloads(test_allocations malloc calloc realloc aligned_alloc strdup strndup mmap munmap fsync
              pthread_create tfckpt_arena_alloc tfckpt_arena_zeroed tfckpt_arena_copy
              tfckpt_arena_string tfckpt_arena_printf tfckpt_arena_join)
if(IS_DIRECTORY /dev/shm) # it makes and removes thousands of small files
  set_tests_properties(test_allocations PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
endif()
