from typing import Any

from ._files import FileHandle

def open_remote(transport: Any, settings: dict[str, Any]) -> FileHandle: ...
