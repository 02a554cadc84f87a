"""A loopback file server that honours ranges, and can be told to misbehave."""

import hashlib
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server, asked = self.server, self.headers.get("Range")
        path = server.root / unquote(self.path[1:])
        server.requests.append((path.name, asked))
        status = server.statuses.get(path.name, 200 if path.is_file() else 404)
        whole = body = path.read_bytes() if status == 200 else b""
        headers = {"ETag": f'"{hashlib.sha1(whole).hexdigest()}"', **server.extra_headers}
        current = self.headers.get("If-Range") in (None, headers["ETag"])
        if status == 200 and asked and server.ranges and current:
            first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", asked).groups()
            body = whole[int(first) : int(last or len(whole)) + 1]
            status = 206 if body else 416
            headers["Content-Range"] = f"bytes {first}-{int(first) + len(body) - 1}/{len(whole)}"
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        limit = server.cut_at.get(path.name)
        if limit is not None and asked != "bytes=0-0":
            body = body[: max(0, limit - (len(whole) - len(body)))]
        return body[: server.most_a_request]

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@contextmanager
def serving(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.root = Path(root)
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.extra_headers, server.ranges = [], {}, True
        server.statuses, server.cut_at = {}, {}  # by file name
        server.most_a_request = None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def dask_scheduler(folder, workers, threads=1):
    """Dask's own commands, as a cluster would run them. Yields the scheduler's address."""
    file = folder / "scheduler.json"
    common = ["--scheduler-file", str(file), "--host", "127.0.0.1", "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    lines = [
        ["scheduler", "--port", "0"],
        *[["worker", "--nthreads", str(threads), "--no-nanny"]] * workers,
    ]
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = [
        subprocess.Popen([sys.executable, "-m", "dask", *one, *common], **quiet) for one in lines
    ]
    try:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert started[0].poll() is None
            time.sleep(0.05)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in started:
            process.kill()
            process.wait()
