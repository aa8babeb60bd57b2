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
