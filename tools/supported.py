"""Stops a build that cannot work, with one line. The syntax here must suit old Pythons too."""

import platform
import struct
import sys
import sysconfig


def require():
    python, version = platform.python_implementation(), sys.version_info[:2]
    bits = 8 * struct.calcsize("P")
    if sys.platform not in ("linux", "darwin") or bits != 64:
        sys.exit(f"h5fast needs 64-bit Linux or macOS, and this is {bits}-bit {sys.platform}.")
    found = "{} {}.{}".format(python, *version)
    if python != "CPython" or version < (3, 10):
        sys.exit(f"h5fast needs CPython 3.10 or newer, and this is {found}.")
    if sysconfig.get_config_var("Py_GIL_DISABLED") and version < (3, 14):
        sys.exit(f"Without the GIL, h5fast needs CPython 3.14 or newer, and this is {found}.")


if __name__ == "__main__":
    require()
