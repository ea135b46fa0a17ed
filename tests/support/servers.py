"""Servers for the tests of remote files. Each listens on loopback only, in a process of its own."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from bench.server import serving
from support.isolation import PATIENCE

#: So that no client looks for a proxy, for credentials or for a cloud's metadata service.
ONLY_LOOPBACK = {
    "no_proxy": "*",
    "NO_PROXY": "*",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NETRC": os.devnull,
    "NO_GCE_CHECK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
}


def keep_to_loopback(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "AZURE_", "HF_", "FSSPEC_")):
            monkeypatch.delenv(name)
    for name, value in ONLY_LOOPBACK.items():
        monkeypatch.setenv(name, value)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def in_a_fork(check):
    if (pid := os.fork()) == 0:
        status = 1
        try:
            status = int(not check())
        finally:
            os._exit(status)
    return os.waitpid(pid, 0)[1] == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _listening(command, port):
    def is_up():
        assert process.poll() is None, f"{command[0]} ended at once"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_up)
            yield
        finally:
            process.kill()


def faulty_server(root):
    return serving(root, script=str(Path(__file__).with_name("faulty_server.py")))


class Site:
    """One test's folder on the faulty server."""

    def __init__(self, server, root, folder):
        self.server, self.folder = server, folder
        self.base = f"{server.url}/{quote(str(folder.relative_to(root)))}"
        server.take_log()

    def url(self, name):
        return f"{self.base}/{quote(name)}"

    def inject(self, fault, path="", after=0, times=sys.maxsize, **details):
        """Meet `times` requests whose URL holds `path`, once `after` have passed, with a fault.

        status        answers `status`, with `headers` and `body`
        redirect      to `to`
        demand        answers 401 unless `header` is `value`
        reset         resets the connection
        short         hangs up in the middle of the body
        silence       says nothing until `lift`
        stall         stops in the middle of the body until `lift`
        gather        answers only when `count` requests are waiting
        ignore range  sends the whole file
        headers       overrides the reply's `headers`; None removes one
        replace       first renames `source` over `target`
        """
        rule = {"fault": fault, "path": path, "after": after, "times": times, **details}
        self.server.post("/inject", rule)

    def lift(self):
        self.server.post("/lift", {})

    def faults_met(self):
        return self.server.post("/met", {})

    def take_log(self):
        return self.server.take_log()

    def take_traffic(self):
        """Requests and bytes since the last call."""
        log = self.take_log()
        return len(log), sum(entry["bytes"] for entry in log)


@contextlib.contextmanager
def nginx(folder, roots):
    """Serves each of `roots` under its key. Gives the HTTP and HTTPS URLs, and the certificate."""
    search_path = f"{os.environ['PATH']}:/usr/sbin"
    program = shutil.which(os.environ.get("H5FAST_NGINX", "nginx"), path=search_path)
    if not (program and shutil.which("openssl")):
        pytest.skip("install nginx and openssl, or set H5FAST_NGINX")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *subject, *files], check=True, capture_output=True)
    plain, secure = free_port(), free_port()
    scratch = (f"{kind}_temp_path {folder};" for kind in _NGINX_SCRATCH)
    locations = (f'location /{name}/ {{ alias "{root}/"; }}' for name, root in roots.items())
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors;
        events {{}}
        http {{
            access_log off; {" ".join(scratch)}
            server {{
                listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {key};
                {" ".join(locations)}
            }}
        }}""")
    with _listening([program, "-e", folder / "errors", "-c", folder / "nginx.conf"], secure):
        yield f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}", certificate


_NGINX_SCRATCH = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextlib.contextmanager
def s3_server():
    """moto. Gives the storage_options that reach it."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with _listening(command, port):
        yield {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy-secret"}
