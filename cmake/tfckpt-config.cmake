# Defines tfckpt::tfckpt, the shared library, and tfckpt::static.
include("${CMAKE_CURRENT_LIST_DIR}/tfckpt-targets.cmake")
