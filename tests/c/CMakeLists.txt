# Each test_*.c is a program and a test. They write their own input, in a folder of their own.

set(test_libraries h5fast_static h5fast_internal ${H5FAST_DEPENDENCIES})

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE ${H5FAST_WARNINGS} -UNDEBUG)
  target_link_libraries(${name} PRIVATE ${test_libraries})

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.files)
  file(MAKE_DIRECTORY ${folder})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${folder})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()
