"""Real nginx and tinyproxy on loopback, and a private certificate authority for them."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

_NGINX_CONFIG = """
daemon off;
master_process off;
pid {work}/nginx.pid;
error_log {work}/error.log;
events {{}}
http {{
    log_format seen '$request_uri $status $http_authorization';
    access_log {work}/access.log seen;
    client_body_temp_path {work}; proxy_temp_path {work}; fastcgi_temp_path {work};
    uwsgi_temp_path {work}; scgi_temp_path {work};
    sendfile on;
    server {{
        listen 127.0.0.1:{port}{tls};
        root {folder};
        {directives}
    }}
}}
"""


class Certificates(NamedTuple):
    authority: Path
    certificate: Path
    key: Path


class Running(NamedTuple):
    url: str
    log: Path


def certificates(folder, subject="IP:127.0.0.1"):
    """Needs the openssl program."""
    made = Certificates(folder / "ca.pem", folder / "server.pem", folder / "server.key")

    def issue(name, key, certificate, extensions, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        command += ["-keyout", key, "-out", certificate, *options]
        command += [word for extension in extensions for word in ("-addext", extension)]
        subprocess.run(command, check=True, capture_output=True)

    issue("Test authority", folder / "ca.key", made.authority, ["keyUsage=critical,keyCertSign"])
    leaf = [f"subjectAltName={subject}", "basicConstraints=CA:FALSE"]
    signer = ["-CA", made.authority, "-CAkey", folder / "ca.key"]
    issue("Test server", made.key, made.certificate, leaf, *signer)
    return made


@contextlib.contextmanager
def nginx(folder, work, *, tls=None, password=None, directives=""):
    """Serves `folder`. `tls` takes Certificates, and `password` a (user, password) pair."""
    port = _free_port()
    work = work / f"nginx-{port}"
    work.mkdir(parents=True)
    if tls:
        directives += f"ssl_certificate {tls.certificate}; ssl_certificate_key {tls.key};"
    if password:
        (work / "users").write_text(f"{password[0]}:{{PLAIN}}{password[1]}\n")
        directives += f"auth_basic mirror; auth_basic_user_file {work}/users;"
    config = _NGINX_CONFIG.format(
        work=work, port=port, tls=" ssl" if tls else "", folder=folder, directives=directives
    )
    (work / "nginx.conf").write_text(config)
    command = ["nginx", "-e", work / "error.log", "-c", work / "nginx.conf"]
    with _running(command, port, work):
        yield Running(f"{'https' if tls else 'http'}://127.0.0.1:{port}", work / "access.log")


@contextlib.contextmanager
def tinyproxy(work, *, password=None, directives=""):
    port = _free_port()
    work = work / f"tinyproxy-{port}"
    work.mkdir(parents=True)
    lines = [f"Port {port}", "Listen 127.0.0.1", "LogLevel Connect", f'LogFile "{work}/log"']
    lines += [f"BasicAuth {password[0]} {password[1]}" if password else "", directives, ""]
    (work / "tinyproxy.conf").write_text("\n".join(lines))
    with _running(["tinyproxy", "-d", "-c", work / "tinyproxy.conf"], port, work):
        yield Running(f"http://127.0.0.1:{port}", work / "log")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def _running(command, port, work):
    program = shutil.which(command[0], path=f"{os.environ['PATH']}:/usr/sbin") or command[0]
    with (work / "output").open("wb") as output:
        process = subprocess.Popen([program, *command[1:]], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 30
        while not _listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start: {(work / 'output').read_text()}")
            time.sleep(0.01)
        yield
    finally:
        process.kill()
        process.wait()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
