cmake_minimum_required(VERSION 3.20...4.1)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(h5fast VERSION ${version} LANGUAGES C)

if(NOT CMAKE_SYSTEM_NAME MATCHES "^(Linux|Darwin)$" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "h5fast builds only for 64-bit Linux and macOS.")
endif()

option(H5FAST_PYTHON "Build the Python extensions and install in a wheel's layout" OFF)
option(H5FAST_TESTS "Build the C tests" OFF)
option(H5FAST_POSIX_ONLY "Leave out the calls that only Linux has, as on macOS" OFF)
option(H5FAST_WERROR "Make warnings errors" $ENV{H5FAST_WERROR})
set(H5FAST_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
set(H5FAST_CYTHON_CFLAGS "-O2" CACHE STRING "Flags for Cython's C; -O0 builds much sooner")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(H5FAST_WARNINGS -Wall -Wextra $<$<BOOL:${H5FAST_WERROR}>:-Werror>)
if(H5FAST_SANITIZE)
  add_compile_options(
    -fsanitize=${H5FAST_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g -O1)
  add_link_options(-fsanitize=${H5FAST_SANITIZE})
endif()

include(cmake/h5fastDependencies.cmake)
if(H5FAST_MISSING)
  message(FATAL_ERROR "${H5FAST_MISSING}")
endif()
message(STATUS "h5fast: using ${H5FAST_hdf5_LIBRARY}")
# CMAKE_INSTALL_RPATH_USE_LINK_PATH would leave out those in .deps/, as part of the source tree.
list(APPEND CMAKE_INSTALL_RPATH ${H5FAST_LIBRARY_FOLDERS})

# What any C that includes the private headers needs: the core, the extensions and the C tests.
add_library(h5fast_internal INTERFACE)
target_include_directories(h5fast_internal INTERFACE csrc csrc/include)
target_compile_definitions(h5fast_internal INTERFACE _GNU_SOURCE _FILE_OFFSET_BITS=64)
# A fused multiply-add would round differently from NumPy.
target_compile_options(h5fast_internal INTERFACE -ffp-contract=off)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.c)
add_library(h5fast_objects OBJECT ${sources})
target_compile_definitions(h5fast_objects PRIVATE H5FAST_BUILD_VERSION="${PROJECT_VERSION}")
target_compile_options(h5fast_objects PRIVATE ${H5FAST_WARNINGS})
target_link_libraries(h5fast_objects PRIVATE h5fast_internal ${H5FAST_DEPENDENCIES})
if(H5FAST_POSIX_ONLY)
  file(GLOB os_sources csrc/os/*.c)
  set_source_files_properties(${os_sources} PROPERTIES COMPILE_DEFINITIONS H5FAST_POSIX_ONLY)
endif()

add_library(h5fast SHARED $<TARGET_OBJECTS:h5fast_objects>)
add_library(h5fast_static STATIC $<TARGET_OBJECTS:h5fast_objects>)
# Raise this whenever a program built against an earlier header could misbehave.
set_target_properties(h5fast PROPERTIES SOVERSION 1)
set_target_properties(h5fast_static PROPERTIES OUTPUT_NAME h5fast)
foreach(library h5fast h5fast_static)
  add_library(h5fast::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
  target_link_libraries(${library} PRIVATE ${H5FAST_DEPENDENCIES})
endforeach()

# Makes `target` export only the symbols in the list `names`.
function(h5fast_export_only target names)
  set(script ${PROJECT_BINARY_DIR}/${target}.exports)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
  if(APPLE)
    list(JOIN names "\n_" names)
    file(CONFIGURE OUTPUT ${script} CONTENT "_${names}\n")
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${script})
  else()
    file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${names}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:--as-needed)
  endif()
endfunction()

set(exports h5fast_*)
if(H5FAST_PYTHON)
  # The extensions also call what the bridge lists, so here the linker hides the rest.
  set_target_properties(h5fast_objects PROPERTIES C_VISIBILITY_PRESET default)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS csrc/include/h5fast.h csrc/bridge/bridge.h)
  file(READ csrc/include/h5fast.h public)
  file(READ csrc/bridge/bridge.h bridge)
  string(REGEX MATCHALL "\nH5FAST_API[^;(]*|\nH5FAST_EXPORT_FOR_PYTHON[^)]*" exports "${public}${bridge}")
  string(REGEX MATCHALL "h5fast_[a-z0-9_]+[,;]" exports "${exports};")
  string(REGEX MATCHALL "h5fast_[a-z0-9_]+" exports "${exports}")
endif()
h5fast_export_only(h5fast "${exports}")
if(NOT APPLE)
  target_compile_options(h5fast_objects PRIVATE -fno-semantic-interposition)
  # Small reads are mostly calls between libraries, and this spares each a jump.
  target_compile_options(h5fast_internal INTERFACE -fno-plt)
  # nodelete: the pool's threads and libhdf5's callbacks into us outlive a dlclose. macOS never
  # unloads a library that has thread-local variables, as this one does.
  target_link_options(h5fast PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
endif()

if(H5FAST_PYTHON)
  include(cmake/Extensions.cmake)
endif()
include(cmake/Install.cmake)

if(H5FAST_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
