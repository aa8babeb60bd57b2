"""Servers on loopback for the tests and the benchmark: nginx, and one that can misbehave."""

import contextlib
import http.server
import json
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.parse
from xml.sax.saxutils import escape

# Nothing of the machine's may send a request, or a credential, anywhere else.
CLEAN_ENVIRONMENT = dict.fromkeys(
    [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        "AWS_ENDPOINT_URL_S3",
        "GOOGLE_OAUTH_ACCESS_TOKEN",
        "CURL_CA_BUNDLE",
    ]
) | {"no_proxy": "*"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(argv, port, log):
    """Runs a server until the block ends, which begins once the port answers."""
    with log.open("w") as output:
        process = subprocess.Popen([str(part) for part in argv], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def nginx(root, scratch):
    """Serves a folder. Yields its HTTP and HTTPS addresses, and the certificate to trust."""
    plain, secure = free_port(), free_port()
    key, certificate = scratch / "key.pem", scratch / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), *names, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (scratch / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
          access_log off; sendfile on;
          {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
          server {{
            listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
            ssl_certificate {certificate}; ssl_certificate_key {key};
            root "{root}";
            location /insecure/ {{ rewrite ^/insecure(.*) http://127.0.0.1:{plain}$1; }}
          }}
        }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running(
        [program, "-e", "stderr", "-p", scratch, "-c", "nginx.conf"], secure, scratch / "log"
    ):
        yield f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}", certificate


class Request(http.server.BaseHTTPRequestHandler):
    """Serves ranges of files by their web, S3 and Google Cloud Storage addresses."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    PAGE = 2

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers, self.client_address))
        time.sleep(self.server.delay)
        with contextlib.suppress(ConnectionError):
            if not self.server.misbehave(self):
                self.serve()

    def answer(self, status, body=b"", cut=False, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.server.sent += len(body)
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut
        return True

    def serve(self, shift=0, cut=False, **headers):
        address = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(address.query, keep_blank_values=True))
        name = re.sub(r"^/storage/v1/b/([^/]+)/o", r"/\1", address.path)
        path = self.server.root / urllib.parse.unquote(name).lstrip("/")
        if "delimiter" in query:
            return self.answer(200, self.listing(path, query).encode())
        if not path.is_file():
            return self.answer(404)
        size = path.stat().st_size
        first, last = (int(n or size) + shift for n in self.headers["Range"][6:].split("-"))
        if first >= size:
            return self.answer(416)
        with path.open("rb") as file:
            file.seek(first)
            body = file.read(min(last + 1, size) - first)
        span = f"bytes {first}-{first + len(body) - 1}/{size}"
        return self.answer(206, body, cut, **{"Content_Range": span, "ETag": '"1"', **headers})

    def listing(self, bucket, query):
        prefix = query["prefix"]
        start = int(query.get("pageToken", query.get("continuation-token", "=0")).split("=")[1])
        entries = sorted((bucket / prefix).glob("*"))
        page = entries[start : start + self.PAGE]
        files = [prefix + entry.name for entry in page if entry.is_file()]
        folders = [f"{prefix}{entry.name}/" for entry in page if entry.is_dir()]
        token = f"+/&={start + self.PAGE}" if start + self.PAGE < len(entries) else ""
        if "list-type" not in query:
            items = [{"name": name} for name in files]
            return json.dumps({"items": items, "prefixes": folders, "nextPageToken": token})
        return "".join(
            [
                f"<ListBucketResult><Prefix>{escape(prefix)}</Prefix>",
                *(f"<Contents><Key>{escape(name)}</Key></Contents>" for name in files),
                *(
                    f"<CommonPrefixes><Prefix>{escape(f)}</Prefix></CommonPrefixes>"
                    for f in folders
                ),
                f"<NextContinuationToken>{escape(token)}</NextContinuationToken></ListBucketResult>",
            ]
        )


class Server(http.server.ThreadingHTTPServer):
    """Set `misbehave` to a function that may answer a request itself, and then returns True."""

    request_queue_size = 64

    def __init__(self, root, delay=0):
        super().__init__(("127.0.0.1", 0), Request)
        self.root, self.delay, self.seen, self.sent = root, delay, [], 0
        self.misbehave = lambda request: False
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = CLEAN_ENVIRONMENT | {
            "AWS_ENDPOINT_URL": self.url,
            "STORAGE_EMULATOR_HOST": self.url,
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""
