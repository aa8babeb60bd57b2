# Every dependency is a system package. A missing one is named with the package that has it.
#
# Sets TFCKPT_DEPENDENCIES, to link with here, and TFCKPT_LINK_NAMES, for the installed static
# library's users. A new package also goes into scripts/packages.txt.

set(TFCKPT_DEPENDENCIES pthread m)
set(TFCKPT_LINK_NAMES pthread m)

# Takes LIBRARY HEADER PACKAGE, any number of times. Uses all of those libraries or, if some are
# absent, none, and then lists their packages in `missing`.
function(tfckpt_use_libraries)
  set(missing "")
  set(folders "")
  while(ARGN)
    list(POP_FRONT ARGN library header package)
    find_library(TFCKPT_${library}_LIBRARY ${library})
    find_path(TFCKPT_${library}_INCLUDE_DIR ${header})
    if(NOT TFCKPT_${library}_LIBRARY OR NOT TFCKPT_${library}_INCLUDE_DIR)
      string(APPEND missing " ${package}")
    endif()
    if(SKBUILD) # a wheel may carry a copy of the library, which must come with its notice
      install(FILES /usr/share/doc/${package}/copyright OPTIONAL RENAME ${package}
              DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
    endif()
    list(APPEND folders ${TFCKPT_${library}_INCLUDE_DIR})
    list(APPEND TFCKPT_DEPENDENCIES ${TFCKPT_${library}_LIBRARY})
    list(APPEND TFCKPT_LINK_NAMES ${library})
  endwhile()
  set(missing "${missing}" PARENT_SCOPE)
  if(NOT missing)
    include_directories(SYSTEM ${folders})
    set(TFCKPT_DEPENDENCIES ${TFCKPT_DEPENDENCIES} PARENT_SCOPE)
    set(TFCKPT_LINK_NAMES ${TFCKPT_LINK_NAMES} PARENT_SCOPE)
  endif()
endfunction()

macro(tfckpt_require)
  tfckpt_use_libraries(${ARGN})
  if(missing)
    message(FATAL_ERROR "Some libraries are missing. On Debian or Ubuntu:\n"
                        "  sudo apt-get install${missing}")
  endif()
endmacro()

# A feature that is built if its libraries are there and the option TFCKPT_WITH_<feature> is on.
# Then TFCKPT_HAVE_<feature> is defined, in CMake and in C.
macro(tfckpt_optional feature purpose)
  option(TFCKPT_WITH_${feature} "Support ${purpose}, if the libraries are there" ON)
  if(TFCKPT_WITH_${feature})
    tfckpt_use_libraries(${ARGN})
    if(missing)
      message(STATUS "Leaving out ${purpose}. To have it: sudo apt-get install${missing}")
    else()
      set(TFCKPT_HAVE_${feature} ON)
      add_compile_definitions(TFCKPT_HAVE_${feature})
    endif()
  endif()
endmacro()

tfckpt_require(
  isal    isa-l/crc.h libisal-dev
  snappy  snappy-c.h  libsnappy-dev
  pcre2-8 pcre2.h     libpcre2-dev
  md      sha2.h      libmd-dev
)

# libcurl is loaded when it is first needed, so only its header is needed here.
tfckpt_optional(REMOTE "reading URLs"
  dl      curl/curl.h libcurl4-openssl-dev
  expat   expat.h     libexpat1-dev
  jansson jansson.h   libjansson-dev
)
