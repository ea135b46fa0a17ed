"""A folder served over HTTP on loopback, as slowly as a distant object store would.

python -m bench.server FOLDER [SECONDS_PER_REQUEST [CONNECTION_RATE [LINK_RATE]]]

Rates are in bytes a second. All connections share the link's.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

STEP_BYTES = 256 << 10


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(
        self,
        handler: type[Handler],
        folder: str,
        latency: str = "0",
        rate: str = "inf",
        link_rate: str = "inf",
    ):
        super().__init__(("127.0.0.1", 0), handler)
        self.folder = Path(folder)
        self.latency, self.rate = float(latency), float(rate)
        self._link_rate, self._link_busy_until = float(link_rate), 0.0
        self._link_lock = threading.Lock()
        self.log: list[dict[str, Any]] = []

    def book_link(self, size: int) -> float:
        """When so many bytes will have crossed the link, after those that are booked already."""
        with self._link_lock:
            start = max(self._link_busy_until, time.perf_counter())
            self._link_busy_until = start + size / self._link_rate
            return self._link_busy_until

    def handle_error(self, *request: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # clients hang up on purpose
            super().handle_error(*request)

    def serve_until_input_ends(self) -> None:
        """So that it cannot outlive whoever started it."""
        threading.Thread(target=self.serve_forever, daemon=True).start()
        print(self.server_port, flush=True)
        sys.stdin.read()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, *arguments: Any) -> None:
        pass

    def do_POST(self) -> None:
        """Returns the log, and starts a new one."""
        log, self.server.log = self.server.log, []
        self.reply(200, json.dumps(log).encode())

    def do_GET(self) -> None:
        self.entry = {"method": self.command, "url": self.path, "headers": dict(self.headers)}
        self.entry["bytes"] = 0
        self.server.log.append(self.entry)
        time.sleep(self.server.latency)
        self.answer()

    do_HEAD = do_GET

    def answer(self) -> None:
        path = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if not (path.is_file() and ".." not in path.parts):
            return self.reply(404)
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            size = status.st_size
            headers = {"ETag": f'"{status.st_ino:x}-{status.st_mtime_ns:x}"'}
            asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            start, end = (int(asked[1]), int(asked[2] or size) + 1) if asked else (0, size)
            end = min(end, size)
            if asked and start >= size:
                return self.reply(416, **{"Content-Range": f"bytes */{size}"})
            if asked:
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
            self.send_file(206 if asked else 200, headers, file, start, end)

    def send_file(
        self, status: int, headers: dict[str, str], file: BinaryIO, start: int, end: int
    ) -> None:
        self.start_reply(status, end - start, headers)
        if self.command == "GET":
            self.send_bytes(file, start, end)

    def send_bytes(self, file: BinaryIO, start: int, end: int) -> None:
        began = time.perf_counter()
        for at in range(start, end, STEP_BYTES):
            size = min(STEP_BYTES, end - at)
            due = max(began + (at + size - start) / self.server.rate, self.server.book_link(size))
            time.sleep(max(0, due - time.perf_counter()))
            self.entry["bytes"] += size  # type: ignore[operator]
            self.connection.sendfile(file, at, size)

    def start_reply(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(length), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.start_reply(status, len(body), headers)
        if self.command != "HEAD":
            self.wfile.write(body)


class Running:
    """A server in another process, which takes nothing from this one's GIL and no part in forks."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def post(self, path: str, body: Any = None) -> Any:
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", path, None if body is None else json.dumps(body))
            return json.load(connection.getresponse())

    def take_log(self) -> list[dict[str, Any]]:
        """The method, URL, headers and bytes sent of each request since the last call."""
        return list(self.post("/log"))


@contextlib.contextmanager
def serving(*arguments: object, script: str = __file__) -> Iterator[Running]:
    command = [sys.executable, script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield Running(int(process.stdout.readline()))
        finally:
            process.kill()


if __name__ == "__main__":
    Server(Handler, *sys.argv[1:]).serve_until_input_ends()
