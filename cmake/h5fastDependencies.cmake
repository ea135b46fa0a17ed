# Finds the libraries under libh5fast, as the targets h5fast::hdf5, h5fast::zstd and so on. Sets:
#   H5FAST_DEPENDENCIES     what the core links
#   H5FAST_LIBRARY_FOLDERS  their folders, but for the system's own
#   H5FAST_MISSING          a message, empty if all were found
# Installed too, for users of the static library.
#
# Headers and libraries are looked up directly because distributions disagree about which of these
# packages ship CMake or pkg-config files, and FindHDF5 prefers whichever h5cc is on PATH.

set(_h5fast_missing "")
set(H5FAST_LIBRARY_FOLDERS "")
set(_h5fast_hints ${HDF5_ROOT} $ENV{HDF5_ROOT} $ENV{HDF5_DIR} ${H5FAST_DEPENDENCY_HINTS})
if(EXISTS "$ENV{CONDA_PREFIX}/include/hdf5.h")
  list(APPEND _h5fast_hints $ENV{CONDA_PREFIX})
endif()
if(APPLE) # CMake itself knows only Homebrew's usual places
  list(APPEND _h5fast_hints $ENV{HOMEBREW_PREFIX})
endif()

function(_h5fast_find name header)
  find_path(H5FAST_${name}_INCLUDE_DIR ${header} HINTS ${_h5fast_hints}
    PATH_SUFFIXES include include/hdf5/serial include/liblzf hdf5/serial liblzf)
  find_library(H5FAST_${name}_LIBRARY NAMES ${ARGN} NAMES_PER_DIR HINTS ${_h5fast_hints}
    PATH_SUFFIXES lib lib64)
  mark_as_advanced(H5FAST_${name}_INCLUDE_DIR H5FAST_${name}_LIBRARY)
  if(NOT H5FAST_${name}_INCLUDE_DIR OR NOT H5FAST_${name}_LIBRARY)
    set(_h5fast_missing ${_h5fast_missing} lib${name} PARENT_SCOPE)
    return()
  endif()
  cmake_path(GET H5FAST_${name}_LIBRARY PARENT_PATH folder)
  list(FIND CMAKE_C_IMPLICIT_LINK_DIRECTORIES ${folder} implicit)
  if(implicit EQUAL -1)
    list(APPEND H5FAST_LIBRARY_FOLDERS ${folder})
    list(REMOVE_DUPLICATES H5FAST_LIBRARY_FOLDERS)
    set(H5FAST_LIBRARY_FOLDERS ${H5FAST_LIBRARY_FOLDERS} PARENT_SCOPE)
  endif()
  if(NOT TARGET h5fast::${name})
    add_library(h5fast::${name} UNKNOWN IMPORTED)
    set_target_properties(h5fast::${name} PROPERTIES
      IMPORTED_LOCATION ${H5FAST_${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${H5FAST_${name}_INCLUDE_DIR})
  endif()
endfunction()

_h5fast_find(hdf5 hdf5.h hdf5_serial hdf5)
if(H5FAST_PYTHON)
  _h5fast_find(hdf5_hl hdf5_hl.h hdf5_serial_hl hdf5_hl)
endif()
_h5fast_find(deflate libdeflate.h deflate)
_h5fast_find(zstd zstd.h zstd)
_h5fast_find(lz4 lz4.h lz4)
_h5fast_find(lzf lzf.h lzf)
_h5fast_find(blosc blosc.h blosc)
_h5fast_find(aec szlib.h aec)
_h5fast_find(bz2 bzlib.h bz2)

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

set(H5FAST_DEPENDENCIES h5fast::hdf5 h5fast::deflate h5fast::zstd h5fast::lz4
  h5fast::lzf h5fast::blosc h5fast::aec h5fast::bz2 Threads::Threads m ${CMAKE_DL_LIBS})

set(H5FAST_MISSING "")
if(_h5fast_missing)
  list(JOIN _h5fast_missing ", " _h5fast_missing)
  string(CONCAT H5FAST_MISSING
    "h5fast cannot find ${_h5fast_missing}. Install what it needs with one of:\n"
    "  apt-get install libhdf5-dev libdeflate-dev libzstd-dev liblz4-dev liblzf-dev libblosc-dev libaec-dev libbz2-dev\n"
    "  dnf install hdf5-devel libdeflate-devel libzstd-devel lz4-devel liblzf-devel blosc-devel libaec-devel bzip2-devel\n"
    "  brew install hdf5 libdeflate zstd lz4 liblzf c-blosc libaec\n"
    "  conda install -c conda-forge hdf5 libdeflate zstd lz4-c liblzf blosc libaec bzip2\n"
    "If they are outside the system's folders, set CMAKE_PREFIX_PATH to their prefix.")
endif()
