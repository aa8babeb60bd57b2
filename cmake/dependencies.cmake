# Every dependency is a system package. A missing one is named with the package that has it.

find_package(Threads REQUIRED)
set(TFCKPT_DEPENDENCIES Threads::Threads m)
set(missing_packages)

macro(tfckpt_require library header package)
  find_library(TFCKPT_${library}_LIBRARY ${library})
  find_path(TFCKPT_${library}_INCLUDE_DIR ${header})
  if(TFCKPT_${library}_LIBRARY AND TFCKPT_${library}_INCLUDE_DIR)
    list(APPEND TFCKPT_DEPENDENCIES ${TFCKPT_${library}_LIBRARY})
    include_directories(SYSTEM ${TFCKPT_${library}_INCLUDE_DIR})
  else()
    list(APPEND missing_packages ${package})
  endif()
endmacro()

tfckpt_require(isal isa-l/crc.h libisal-dev)
tfckpt_require(snappy snappy-c.h libsnappy-dev)
tfckpt_require(pcre2-8 pcre2.h libpcre2-dev)
tfckpt_require(jansson jansson.h libjansson-dev)
tfckpt_require(md sha256.h libmd-dev)

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Some libraries are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_packages}")
endif()
