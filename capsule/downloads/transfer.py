"""Resumable HTTP downloads."""

import os
import re
import time
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

from capsule.errors import UnavailableError
from capsule.progress import Advance

PAUSES = (0, 2, 8)  # in seconds, before each try that follows one with no progress
_TIMEOUT_SECONDS, _BYTES_A_READ = 30, 1 << 20
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))
_FAILURES = (OSError, HTTPException, ValueError)


def address_of(url: str) -> str:
    """With CAPSULE_MIRROR, `https://host/path` is fetched from `MIRROR/host/path`."""
    if mirror := os.environ.get("CAPSULE_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.partition('://')[2]}"
    return quote(url, safe="%/:=&?~+!$,;'@()*[]")


def size_of(url: str) -> int | None:
    """None if the server will not say. Raises `UnavailableError` if it cannot be reached."""
    try:
        with _open(url, {"Range": "bytes=0-0"}) as response:
            return _whole_size(response)
    except HTTPError:
        return None
    except _FAILURES as error:
        raise _unavailable(url, error) from error


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def discard_partial(path: Path) -> None:
    for part in (partial_of(path), _version_of(path)):
        part.unlink(missing_ok=True)


def download(url: str, path: Path, size: int | None, advance: Advance) -> Path:
    """Complete the partial file of `path`, and return it. It is kept if that fails."""
    partial = partial_of(path)
    partial.touch()
    fruitless, furthest = 0, partial.stat().st_size
    while True:
        try:
            _continue(url, path, size, advance)
            return partial
        except _FAILURES as error:
            if isinstance(error, OSError) and error.errno and error.filename:
                raise  # the disk's fault
            reached = partial.stat().st_size
            fruitless, furthest = 0 if reached > furthest else fruitless + 1, max(reached, furthest)
            lasting = isinstance(error, HTTPError) and error.code not in _PASSING
            if lasting or fruitless >= len(PAUSES):
                if not reached:
                    discard_partial(path)
                raise _unavailable(url, error) from error
            time.sleep(PAUSES[fruitless])


def _continue(url: str, path: Path, size: int | None, advance: Advance) -> None:
    partial, version = partial_of(path), _version_of(path)
    have = partial.stat().st_size
    earlier_url, _, tag = (version.read_text() if version.exists() else "").partition("\n")
    # The last byte is asked for again, so that the range is valid when the file is whole already.
    start = have - 1 if have and earlier_url == address_of(url) else 0
    # With If-Range, a file that has changed comes whole, and is never joined to its old start.
    headers = {"Range": f"bytes={start}-"} | ({"If-Range": tag} if tag else {}) if start else {}
    try:
        response = _open(url, headers)
    except HTTPError as error:
        if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        response = _open(url, {})
    with response:
        if response.headers.get_content_type() == "text/html":
            raise UnavailableError(
                f"{url} gave a web page in place of the file. Check the address."
            )
        if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            start = 0
        size = _whole_size(response) or size
        tags = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
        tag = next((tag for tag in tags if tag and not tag.startswith("W/")), "")
        with partial.open("r+b", buffering=0) as stream:
            stream.truncate(stream.seek(start))
            version.write_text(f"{address_of(url)}\n{tag}")
            advance(start - have)
            while content := response.read1(_BYTES_A_READ):
                try:
                    stream.write(content)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, str(path)) from error
                advance(len(content))
    if size is not None and (have := partial.stat().st_size) < size:
        raise ConnectionError(f"it was cut short at {have:,} of {size:,} bytes")


def _open(url: str, headers: dict[str, str]) -> HTTPResponse:
    request = Request(address_of(url), headers={"User-Agent": "capsule", **headers})
    response: HTTPResponse = urlopen(request, timeout=_TIMEOUT_SECONDS)
    return response


def _whole_size(response: HTTPResponse) -> int | None:
    if response.status == HTTPStatus.PARTIAL_CONTENT:
        found = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
        return int(found[1]) if found else None
    return response.length


def _version_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.version")


def _unavailable(url: str, error: Exception) -> UnavailableError:
    why = f"HTTP {error.code}" if isinstance(error, HTTPError) else getattr(error, "reason", error)
    return UnavailableError(
        f"{urlsplit(url).path.rpartition('/')[2]} could not be downloaded from "
        f"{urlsplit(url).hostname} ({why}). 'capsule fetch' tries again from where this stopped, "
        "and --cohort NAME=PATH names a copy of your own."
    )
