cmake_minimum_required(VERSION 3.20)
project(crepe LANGUAGES C)

find_package(h5fast REQUIRED)
add_executable(crepe crepe.c)
target_link_libraries(crepe PRIVATE h5fast::h5fast)
