"""Models into a module on the meta device, and onto a GPU, against safetensors."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..case import H5FAST, REFERENCE, SAFETENSORS, Case, Read, Row, Unavailable
from ..data import Data

PAGE_BYTES = 4096
MODEL = "distilbert/distilgpt2"
Load = Callable[[Any], object]


def _require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"{module} is not installed")


def _write_both(data: Data, name: str, make: Callable[[], dict[str, Any]]) -> list[Path]:
    from safetensors.torch import load_file, save_file

    theirs = data.file(f"{name}.safetensors", lambda path: save_file(make(), path))
    arrays = {key.replace(".", "/"): tensor.numpy() for key, tensor in load_file(theirs).items()}
    return [data.hdf5(name, arrays), theirs]


def _distilgpt2(data: Data) -> tuple[Any, list[Path]]:
    """Its configuration and files. A smaller size keeps fewer layers and words."""
    from transformers import AutoConfig, AutoModelForCausalLM

    try:
        path = data.file(
            "distilgpt2.json", lambda p: AutoConfig.from_pretrained(MODEL).to_json_file(p)
        )
        config = AutoConfig.from_pretrained(path)
        config.n_layer = min(config.n_layer, data.scaled(config.n_layer))
        config.vocab_size = min(config.vocab_size, data.scaled(config.vocab_size))

        def make() -> dict[str, Any]:
            trained = AutoModelForCausalLM.from_pretrained(MODEL)
            del trained.transformer.h[config.n_layer :]
            tensors = {name: parameter.detach() for name, parameter in trained.named_parameters()}
            words = tensors["transformer.wte.weight"][: config.vocab_size].clone()
            return tensors | {"transformer.wte.weight": words}

        return config, _write_both(data, "distilgpt2", make)
    except OSError as error:
        raise Unavailable(f"cannot fetch {MODEL}: {error}") from None


def build_meta(dtype_name: str, data: Data, threads: int) -> Case:
    _require("torch", "transformers", "safetensors")
    import safetensors.torch
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(threads)
    dtype = getattr(torch, dtype_name)
    config, files = _distilgpt2(data)
    ours, theirs = files
    expected = safetensors.torch.load_file(theirs, backend="pread")
    expected = {name: tensor.to(dtype) for name, tensor in expected.items()}

    def check(model: Any) -> bool:
        found = dict(model.named_parameters())  # which has a tied head only once
        return found.keys() == expected.keys() and all(
            found[name].dtype == dtype and torch.equal(found[name], tensor)
            for name, tensor in expected.items()
        )

    case = Case(files, check, threads, allocates=True)

    def add(contender: str, label: str, load: Load) -> None:
        @case.spelling(contender, label)
        def _(stack: ExitStack) -> Read:
            with torch.device("meta"):
                model = AutoModelForCausalLM.from_config(config, dtype=dtype)

            def read() -> Any:
                load(model)
                _touch_every_page(model)
                return model

            return read

    def with_h5fast(model: Any, **options: Any) -> None:
        from h5fast.torch import load_model

        load_model(model, ours, **options)

    def with_safetensors(model: Any, backend: str) -> None:
        tensors = safetensors.torch.load_file(theirs, backend=backend)
        tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
        model.load_state_dict(tensors, strict=False, assign=True)
        model.lm_head.weight = model.transformer.wte.weight

    add(H5FAST, "load_model", with_h5fast)
    if dtype == torch.float32:
        add(H5FAST, "load_model, copy=None", functools.partial(with_h5fast, copy=None))
    else:
        add(H5FAST, "load_model, mmap=True", functools.partial(with_h5fast, mmap=True))
    for backend in "mmap", "pread":
        label = f"load_file and assign=True, {backend}"
        add(SAFETENSORS, label, functools.partial(with_safetensors, backend=backend))
    return case


def _touch_every_page(model: Any) -> None:
    """A mapping has read nothing until this."""
    import torch

    for parameter in model.parameters():
        raw = parameter.detach().view(-1).view(torch.uint8).numpy()
        raw[::PAGE_BYTES].max()


def build_gpu(
    count: int, side: int, stored: str, loaded: str, data: Data, threads: int, device: str = "cuda"
) -> Case:
    """`count` square tensors. Any other device only checks this code."""
    _require("torch", "safetensors")
    import safetensors.torch
    import torch

    if not torch.get_device_module(device).is_available():
        raise Unavailable("needs a CUDA device")
    torch.set_num_threads(threads)
    dtype = getattr(torch, loaded)
    block = torch.tensor(data.weights((side, side), stored))
    names = [f"layers.{number}.weight" for number in range(data.scaled(count))]

    def make() -> dict[str, Any]:
        return {name: block.roll(i) for i, name in enumerate(names)}

    files = _write_both(data, f"gpu-{count}x{side}-{stored}", make)
    expected = block.to(device, dtype)

    def check(tensors: dict[str, Any]) -> bool:
        found = {(tensor.dtype, tensor.device) for tensor in tensors.values()}
        right = (tensors.keys(), found) == (set(names), {(dtype, expected.device)}) and all(
            torch.equal(tensors[name], expected.roll(i)) for i, name in enumerate(names)
        )
        for tensor in tensors.values():  # or the next read could be given this memory, filled
            tensor.zero_()
        torch.get_device_module(device).synchronize()
        return right

    case = Case(files, check, threads)

    def finished(load: Read) -> Read:
        def read() -> Any:
            tensors = load()
            torch.get_device_module(device).synchronize()
            return tensors

        return read

    @case.spelling(H5FAST, "load_file")
    def _(stack: ExitStack) -> Read:
        from h5fast.torch import load_file

        return finished(lambda: load_file(files[0], device, dtype=dtype))

    def with_safetensors(options: dict[str, str], stack: ExitStack) -> Read:
        load = functools.partial(safetensors.torch.load_file, files[1], device, **options)
        return finished(lambda: {name: tensor.to(dtype) for name, tensor in load().items()})

    # Only safetensors 0.8 and later take a backend.
    for label, options in {"mmap": {}, "pread": {"backend": "pread"}}.items():
        opener = functools.partial(with_safetensors, options)
        case.spelling(SAFETENSORS, f"load_file, {label}")(opener)

    @functools.cache
    def pinned() -> dict[str, Any]:
        empty = functools.partial(torch.empty, side, side, dtype=dtype, pin_memory=device == "cuda")
        return {name: empty().copy_(block.roll(i)) for i, name in enumerate(names)}

    @case.spelling(REFERENCE, "copies from pinned memory")
    def _(stack: ExitStack) -> Read:
        sources = pinned().items()
        return finished(lambda: {n: t.to(device, non_blocking=True, copy=True) for n, t in sources})

    return case


def _gpu_row(name: str, title: str, floor: float | None, *model: Any) -> Row:
    build = functools.partial(build_gpu, *model)
    return Row(name, title, build, floor, baseline=SAFETENSORS, modes=("warm", "scaling"))


ROWS = [
    Row(
        "meta",
        "distilgpt2 into a meta module, as stored",
        functools.partial(build_meta, "float32"),
        1,
        baseline=SAFETENSORS,
        modes=("warm",),
    ),
    Row(
        "meta-bf16",
        "distilgpt2 into a meta module, to bfloat16",
        functools.partial(build_meta, "bfloat16"),
        1,
        baseline=SAFETENSORS,
        modes=("warm",),
    ),
    _gpu_row("gpu", "4 GiB model onto a GPU", 2, 128, 4096, "float16", "float16"),
    _gpu_row("gpu-bf16", "2 GiB onto a GPU, to bfloat16", None, 128, 2048, "float32", "bfloat16"),
    _gpu_row("gpu-small", "2,048 small tensors onto a GPU", None, 2048, 256, "float16", "float16"),
]
