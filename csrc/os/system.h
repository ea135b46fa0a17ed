/* Whether to use the calls that only Linux has. Each has a plain POSIX way beside it, which other
 * systems take, and which the CMake option H5FAST_POSIX_ONLY forces so that Linux can test it. */
#ifndef H5FAST_OS_SYSTEM_H
#define H5FAST_OS_SYSTEM_H

#if defined(__linux__) && !defined(H5FAST_POSIX_ONLY)
#define H5FAST_LINUX_CALLS
#endif

#endif
