option(TFCKPT_PYTHON "Build the Python package" OFF)
if(NOT TFCKPT_PYTHON)
  return()
endif()
set(TFCKPT_PYTHON_DESTINATION tfckpt CACHE STRING "Where the Python package is installed")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
set(package ${CMAKE_CURRENT_BINARY_DIR}/tfckpt)

# Each file of ext/ is a group of bindings, and becomes a submodule of tfckpt._native.
file(GLOB groups CONFIGURE_DEPENDS ext/*.c)
file(GLOB support CONFIGURE_DEPENDS ext/support/*.c)
set(group_list "")
foreach(group IN LISTS groups)
  cmake_path(GET group STEM name)
  string(APPEND group_list "GROUP(${name})\n")
endforeach()
file(CONFIGURE OUTPUT groups.inc CONTENT "${group_list}")

Python_add_library(tfckpt_python MODULE ${groups} ${support})
set_target_properties(tfckpt_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(tfckpt_python PRIVATE ext ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(tfckpt_python PRIVATE Py_LIMITED_API=0x030B0000)
# The APIs of Python and NumPy keep functions in `void *`.
target_compile_options(tfckpt_python PRIVATE -Wno-pedantic)
target_link_libraries(tfckpt_python PRIVATE tfckpt_static Python::NumPy)
target_link_options(tfckpt_python PRIVATE LINKER:--exclude-libs,ALL)

# Links make the build tree's package importable, and keep it current.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tfckpt tfckpt/*.py)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tfckpt/${module} ${package}/${module} SYMBOLIC)
endforeach()

# With bytecode, it imports as fast as an installed package, even where Python may not write any.
list(TRANSFORM modules PREPEND tfckpt/)
add_custom_command(OUTPUT bytecode.stamp DEPENDS ${modules} VERBATIM
                   COMMAND Python::Interpreter -m compileall -q ${package}
                   COMMAND ${CMAKE_COMMAND} -E touch bytecode.stamp)
target_sources(tfckpt_python PRIVATE bytecode.stamp)

install(TARGETS tfckpt_python DESTINATION ${TFCKPT_PYTHON_DESTINATION} COMPONENT python)
install(DIRECTORY tfckpt/ DESTINATION ${TFCKPT_PYTHON_DESTINATION} COMPONENT python
        PATTERN __pycache__ EXCLUDE)
