cmake_minimum_required(VERSION 3.20)
project(audio_loop LANGUAGES C)

find_package(h5fast REQUIRED)
add_executable(audio_loop audio_loop.c)
target_link_libraries(audio_loop PRIVATE h5fast::h5fast m)
