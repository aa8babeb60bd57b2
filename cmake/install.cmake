# Installs the libraries, the headers, and the files by which CMake and pkg-config find them.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tfckpt)

install(TARGETS tfckpt_shared tfckpt_static EXPORT tfckpt
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)

install(EXPORT tfckpt NAMESPACE tfckpt:: FILE tfckpt-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tfckpt-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/tfckpt-config.cmake ${PROJECT_BINARY_DIR}/tfckpt-config-version.cmake
        DESTINATION ${package_folder})

# Relative to the file itself, so that the prefix can be chosen at install time.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN TFCKPT_LINK_NAMES " -l" private_libraries)
configure_file(cmake/tfckpt.pc.in tfckpt.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tfckpt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
