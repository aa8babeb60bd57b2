cmake_minimum_required(VERSION 3.22)

file(STRINGS include/tfckpt/base.h version_line REGEX "define TFCKPT_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tfckpt VERSION ${version} LANGUAGES C
        DESCRIPTION "TensorFlow checkpoints without TensorFlow")

option(TFCKPT_WERROR "Treat warnings as errors" OFF)
option(TFCKPT_PORTABLE "Leave out the kernels that use intrinsics" OFF)
set(TFCKPT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE $<$<BOOL:${TFCKPT_PORTABLE}>:TFCKPT_PORTABLE>)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes -ffp-contract=off
                    $<$<BOOL:${TFCKPT_WERROR}>:-Werror>)
# gcc suspects every array of `rank` elements when rank may be 0; clang-tidy checks this properly.
add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# This picks no newer instructions. It stops gcc from zeroing small structs with the slow `rep stos`.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options($<$<C_COMPILER_ID:GNU>:-mtune=skylake>)
endif()
if(TFCKPT_SANITIZE)
  add_compile_options(-fsanitize=${TFCKPT_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TFCKPT_SANITIZE})
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
if(NOT TFCKPT_HAVE_REMOTE)
  list(FILTER sources EXCLUDE REGEX "/src/storage/remote/")
endif()
add_library(tfckpt_objects OBJECT ${sources})
target_include_directories(tfckpt_objects PRIVATE include src)
target_link_libraries(tfckpt_objects PRIVATE ${TFCKPT_DEPENDENCIES})
target_compile_options(tfckpt_objects PRIVATE -fno-semantic-interposition)

foreach(kind IN ITEMS shared static)
  string(TOUPPER ${kind} library_type)
  add_library(tfckpt_${kind} ${library_type} $<TARGET_OBJECTS:tfckpt_objects>)
  set_target_properties(tfckpt_${kind} PROPERTIES OUTPUT_NAME tfckpt)
  target_include_directories(tfckpt_${kind} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(tfckpt_${kind} PRIVATE "$<BUILD_INTERFACE:${TFCKPT_DEPENDENCIES}>"
                        "$<INSTALL_INTERFACE:${TFCKPT_LINK_NAMES}>")
endforeach()
set_target_properties(tfckpt_shared PROPERTIES EXPORT_NAME tfckpt VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(tfckpt_shared PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(tfckpt_static PROPERTIES EXPORT_NAME static)
add_library(tfckpt::tfckpt ALIAS tfckpt_shared)
add_library(tfckpt::static ALIAS tfckpt_static)

if(SKBUILD)
  # A wheel holds the module and the command with its manual, but not the C library.
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
endif()
include(GNUInstallDirs)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

enable_testing()

# Each of these folders declares its own options, and builds what they ask for.
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} */CMakeLists.txt)
list(REMOVE_ITEM parts examples/CMakeLists.txt) # a project of its own, as a user's would be
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
