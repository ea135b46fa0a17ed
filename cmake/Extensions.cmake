# One extension module for each .pyx file, all linked to the one shared libh5fast.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(FATAL_ERROR "h5fast needs Python 3.10 or newer, with its headers and NumPy. For the headers:\n"
    "  apt-get install python3-dev\n"
    "  dnf install python3-devel")
endif()

if(SKBUILD_SOABI) # the target's, in a cross build
  set(Python_SOABI ${SKBUILD_SOABI})
endif()

if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()

file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/h5fast/_native/*.pyx)
foreach(pyx ${modules})
  cmake_path(GET pyx STEM name)
  # Cython's C suits every Python and processor, so CI's builds share that of its first.
  set(generated $ENV{H5FAST_GENERATED_C}/${name}.c)
  if("$ENV{H5FAST_GENERATED_C}" STREQUAL "")
    set(generated ${PROJECT_BINARY_DIR}/${name}.c)
    add_custom_command(
      OUTPUT ${generated}
      COMMAND Python::Interpreter -m cython -3 --depfile --module-name h5fast._native.${name}
              -X boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False
              -X freethreading_compatible=True
              -I ${PROJECT_SOURCE_DIR}/src ${pyx} -o ${generated}
      DEPENDS ${pyx}
      DEPFILE ${generated}.dep
      COMMENT "Cythonizing ${name}.pyx"
      VERBATIM)
  endif()

  python_add_library(${name} MODULE WITH_SOABI ${generated})
  target_compile_definitions(${name} PRIVATE
    NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION NPY_TARGET_VERSION=NPY_1_25_API_VERSION)
  target_compile_options(${name} PRIVATE ${H5FAST_CYTHON_CFLAGS} -fno-strict-aliasing
    -Werror=implicit-function-declaration -Werror=incompatible-pointer-types)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src/h5fast/_native)
  target_link_libraries(${name} PRIVATE h5fast h5fast_internal Python::NumPy)
  if(name MATCHES "^_hdf5")
    target_link_libraries(${name} PRIVATE h5fast::hdf5_hl h5fast::hdf5)
  endif()
  h5fast_export_only(${name} PyInit_${name})
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "${origin}/../lib;${CMAKE_INSTALL_RPATH}")
  install(TARGETS ${name} LIBRARY DESTINATION _native)
endforeach()
