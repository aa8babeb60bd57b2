# Builds the examples against an installed tfckpt, as your own project would.
cmake_minimum_required(VERSION 3.22)
project(tfckpt_examples LANGUAGES C)

find_package(tfckpt 0.1 REQUIRED)

add_executable(read_slice read_slice.c)
target_link_libraries(read_slice PRIVATE tfckpt::tfckpt)

add_executable(write_partitioned write_partitioned.c)
target_link_libraries(write_partitioned PRIVATE tfckpt::static)
