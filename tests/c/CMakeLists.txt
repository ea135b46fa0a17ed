# Each test_*.c is a program and a test. They write their own input, in a folder of their own.

add_compile_options(${H5FAST_WARNINGS} -Wno-missing-field-initializers -UNDEBUG)

function(h5fast_add_test name source)
  add_executable(${name} ${source})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.files)
  file(MAKE_DIRECTORY ${folder})
  add_test(NAME ${name} COMMAND ${name} ${${name}_arguments} WORKING_DIRECTORY ${folder})
  set_tests_properties(${name} PROPERTIES TIMEOUT 240)
endfunction()

add_library(fixtures STATIC support/fixtures.c)
target_include_directories(fixtures PUBLIC .)
target_link_libraries(fixtures PUBLIC h5fast_static h5fast_internal ${H5FAST_DEPENDENCIES})

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(FILTER tests EXCLUDE REGEX "test_(faults|long_reads|ring|stream|threads)")
endif()
if(H5FAST_POSIX_ONLY)
  list(FILTER tests EXCLUDE REGEX test_ring)
endif()
if(H5FAST_SANITIZE)
  list(FILTER tests EXCLUDE REGEX test_stack) # sanitizers enlarge every frame
endif()
if(H5FAST_SANITIZE STREQUAL thread)
  list(FILTER tests EXCLUDE REGEX "test_(kernels|transposes)") # slow, and on one thread
  set(test_faults_arguments large) # the scenarios that start threads
endif()
foreach(source ${tests})
  cmake_path(GET source STEM name)
  h5fast_add_test(${name} ${source})
  target_link_libraries(${name} PRIVATE fixtures)
endforeach()

# These watch the library's calls, which takes glibc and a GNU-style linker.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(intercept OBJECT support/intercept.c)
  target_include_directories(intercept PRIVATE .)
  target_compile_definitions(intercept PRIVATE _GNU_SOURCE)
  target_compile_options(intercept PRIVATE -fno-sanitize=all -fno-builtin)
  target_link_libraries(test_faults PRIVATE intercept)
  target_link_libraries(test_stream PRIVATE intercept)
  target_link_options(test_stream PRIVATE LINKER:--wrap=h5fast_decode)
  target_link_options(test_threads PRIVATE LINKER:--wrap=pread64)
  target_link_options(test_long_reads PRIVATE LINKER:--wrap=pread64)
endif()
if(TARGET test_ring)
  target_link_options(test_ring PRIVATE LINKER:--wrap=syscall,--wrap=pread64)
  set_tests_properties(test_ring PROPERTIES SKIP_RETURN_CODE 77)
endif()

# As a user meets it: the one header, in strict modes, and the shared library.
function(h5fast_add_header_test name source)
  h5fast_add_test(${name} ${source})
  target_link_libraries(${name} PRIVATE h5fast)
  target_compile_options(${name} PRIVATE -pedantic-errors)
  set_target_properties(${name} PROPERTIES C_EXTENSIONS OFF CXX_EXTENSIONS OFF CXX_STANDARD 11)
endfunction()

h5fast_add_header_test(header_as_c header.c)
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  h5fast_add_header_test(header_as_cpp header.cpp)
endif()
