# The install tree. A wheel holds the same tree inside the package, less the static library. Nothing
# in it names its own prefix, so it can be moved.

if(H5FAST_PYTHON)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/h5fast)

install(DIRECTORY csrc/include/ TYPE INCLUDE)
install(TARGETS h5fast EXPORT h5fastTargets
  LIBRARY NAMELINK_SKIP INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT h5fastTargets NAMESPACE h5fast:: DESTINATION ${config_dir})

set(private_libraries "")
if(H5FAST_PYTHON)
  set_target_properties(h5fast_static PROPERTIES EXCLUDE_FROM_ALL ON)
  # A wheel has no symbolic links, and a copy could be loaded beside the original.
  if(APPLE) # whose linker reads no scripts, so the library itself takes the name that -l finds
    set_property(TARGET h5fast PROPERTY SOVERSION)
  else()
    file(CONFIGURE OUTPUT linker-script/libh5fast.so CONTENT "INPUT(libh5fast.so.1)\n")
    install(FILES ${PROJECT_BINARY_DIR}/linker-script/libh5fast.so TYPE LIB)
  endif()
else()
  install(TARGETS h5fast LIBRARY NAMELINK_ONLY)
  install(TARGETS h5fast_static EXPORT h5fastStaticTargets
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT h5fastStaticTargets NAMESPACE h5fast:: DESTINATION ${config_dir})
  install(FILES cmake/h5fastDependencies.cmake DESTINATION ${config_dir})
  install(FILES LICENSE TYPE DOC)

  list(TRANSFORM H5FAST_LIBRARY_FOLDERS PREPEND -L OUTPUT_VARIABLE private_libraries)
  set(dependency_hints ${H5FAST_LIBRARY_FOLDERS})
  foreach(name hdf5 deflate zstd lz4 lzf blosc aec bz2)
    cmake_path(GET H5FAST_${name}_LIBRARY STEM stem)
    string(REGEX REPLACE "^lib" "-l" flag ${stem})
    list(APPEND private_libraries ${flag})
    list(APPEND dependency_hints ${H5FAST_${name}_INCLUDE_DIR})
  endforeach()
  list(APPEND private_libraries -lm -pthread)
  if(CMAKE_DL_LIBS)
    list(APPEND private_libraries -l${CMAKE_DL_LIBS})
  endif()
  list(REMOVE_DUPLICATES dependency_hints)
  list(JOIN private_libraries " " private_libraries)
endif()

configure_file(cmake/h5fastConfig.cmake.in h5fastConfig.cmake @ONLY)
write_basic_package_version_file(h5fastConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/h5fastConfig.cmake ${PROJECT_BINARY_DIR}/h5fastConfigVersion.cmake
  DESTINATION ${config_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/h5fast.pc.in h5fast.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/h5fast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
