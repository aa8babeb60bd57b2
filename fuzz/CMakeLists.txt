option(TFCKPT_FUZZ "Build the fuzzers; needs clang, and spoils the library for any other use" OFF)
if(NOT TFCKPT_FUZZ)
  return()
endif()

# With this definition, the library accepts nearly every checksum.
target_compile_definitions(tfckpt_objects PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
# The depth of the stack varies with its address, so following it would make each run differ.
target_compile_options(tfckpt_objects PRIVATE -fsanitize=fuzzer-no-link
                                              -fno-sanitize-coverage=stack-depth)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tfckpt_fuzz ${sources})
target_include_directories(tfckpt_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tfckpt_fuzz PRIVATE tfckpt_static)
target_link_options(tfckpt_fuzz PRIVATE -fsanitize=fuzzer)
