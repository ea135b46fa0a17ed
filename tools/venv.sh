#!/bin/sh
# Usage: venv.sh PYTHON FOLDER. Makes a virtual environment with a recent pip, also on the Debian
# systems whose Python comes without one.
set -eu
python=$1 folder=$2

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10) and "h5fast needs Python 3.10 or newer")'
if [ -e "$folder" ] && [ ! -e "$folder/pyvenv.cfg" ]; then
  echo "$folder exists and is not a virtual environment" >&2
  exit 1
fi
"$python" -m venv --clear --without-pip "$folder"

pip=$("$python" -c 'import ensurepip, pathlib
print(*pathlib.Path(ensurepip.__path__[0]).glob("_bundled/pip*.whl"))' 2>/dev/null) || pip=
for wheel in /usr/share/python-wheels/pip-*.whl; do
  if [ -z "$pip" ] && [ -e "$wheel" ]; then pip=$wheel; fi
done
if [ -z "$pip" ] && (cd "$folder" && apt-get -qq download python3-pip-whl) 2>/dev/null; then
  dpkg-deb -x "$folder"/python3-pip-whl*.deb "$folder/pip"
  pip=$(echo "$folder"/pip/usr/share/python-wheels/pip-*.whl)
fi
if [ -z "$pip" ]; then
  echo "$python has no pip. Install it with: apt-get install python3-venv python3-dev" >&2
  exit 1
fi
"$folder/bin/python" "$pip/pip" install -qq --no-compile --ignore-installed 'pip>=25.1'
