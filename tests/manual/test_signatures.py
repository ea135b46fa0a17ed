"""The signatures in the manual are the code's."""

import inspect
import pkgutil
import re

import pytest

from support import manual

BLOCK = re.compile(r"<!-- not run: signatures -->\n```python\n(.*?)```", re.DOTALL)
SIGNATURES = {
    name: parameters
    for page in manual.PAGES
    for block in BLOCK.findall((manual.PROJECT / page).read_text("utf-8"))
    for name, parameters in re.findall(r"^(\S+)\((.*?)\)$", block, re.DOTALL | re.MULTILINE)
}
#: `backend` and `filename` are accepted only for safetensors' sake.
UNLISTED = {"self", "options", "h5py_options", "backend", "filename"}


def parameters_of(function):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in found if each.name not in UNLISTED]


def test_signatures_are_found():
    assert {"h5fast.File", "h5fast.load_into", "h5fast.torch.load_file"} <= set(SIGNATURES)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_is_the_codes(name):
    if name.startswith("h5fast.torch"):
        pytest.importorskip("torch")
    written = eval(f"(lambda {SIGNATURES[name]}: None)")
    assert parameters_of(written) == parameters_of(pkgutil.resolve_name(name))
