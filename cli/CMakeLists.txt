# Each file in commands/ defines `cli_command_NAME`, and the table of commands is made from that.
file(GLOB commands CONFIGURE_DEPENDS commands/*.c)
foreach(source IN LISTS commands)
  cmake_path(GET source STEM name)
  string(APPEND declarations "extern const cli_command cli_command_${name};\n")
  string(APPEND entries "&cli_command_${name}, ")
endforeach()
file(CONFIGURE OUTPUT command_table.c CONTENT
     "#include \"program.h\"\n${declarations}const cli_command *const cli_commands[] = {${entries}NULL};\n")

# All but main(), so that another front end can offer the same commands.
file(GLOB framework CONFIGURE_DEPENDS *.c)
list(FILTER framework EXCLUDE REGEX "/main\\.c$")
add_library(tfckpt_commands OBJECT ${framework} ${commands}
            ${CMAKE_CURRENT_BINARY_DIR}/command_table.c)
target_include_directories(tfckpt_commands PUBLIC .)
target_link_libraries(tfckpt_commands PUBLIC tfckpt_static m)

add_executable(tfckpt_cli main.c)
set_target_properties(tfckpt_cli PROPERTIES OUTPUT_NAME tfckpt)
target_link_libraries(tfckpt_cli PRIVATE tfckpt_commands)

include(GNUInstallDirs)
install(TARGETS tfckpt_cli COMPONENT command)

# Making these runs a program that was just built, which a cross-compiling machine cannot do.
include(CMakeDependentOption)
cmake_dependent_option(TFCKPT_MANUAL "Build the man page and the bash completion" ON
                       "NOT CMAKE_CROSSCOMPILING" OFF)
if(TFCKPT_MANUAL)
  set(man_page ${PROJECT_BINARY_DIR}/tfckpt.1)
  set(completion ${PROJECT_BINARY_DIR}/tfckpt.bash)
  add_executable(print_manual manual/main.c)
  set_target_properties(print_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                        ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(print_manual PRIVATE tfckpt_commands)
  add_custom_command(OUTPUT ${man_page} ${completion} COMMAND print_manual ${man_page} ${completion}
                     DEPENDS print_manual)
  add_custom_target(tfckpt_manual ALL DEPENDS ${man_page} ${completion})
  install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT command)
  install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME tfckpt COMPONENT command)
endif()
