"""Web servers on loopback, which are all that the download tests ever reach."""

import functools
import hashlib
import json
import os
import re
import socket
import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import fsspec


@functools.lru_cache(4)
def etag_of(data):
    return f'"{zlib.crc32(data)}"'


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status=200, content=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent.append(len(content))
            self.wfile.write(content)

    def serve(self, data):
        """Answer with a file, or with the range of it that is asked for."""
        headers = {"ETag": etag_of(data)} if self.server.gives_etags else {}
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            whole = f"bytes {part[1]}-{part[2]}/{len(data)}"
            self.answer(206, data[int(part[1]) : int(part[2]) + 1], Content_Range=whole, **headers)
        else:
            self.answer(200, data, **headers)

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, time.monotonic(), self.client_address))
        without_query = server.files.get(self.path.partition("?")[0], server.fallback)
        found = server.files.get(self.path, without_query)
        with suppress(ConnectionError):
            if callable(found):
                found(self)
            elif found is None:
                self.answer(404)
            else:
                self.serve(found)

    do_HEAD = do_CONNECT = do_GET

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


class Server(ThreadingHTTPServer):
    """`files` maps a path to bytes, or to a function of the handler. `fallback` is for the rest."""

    request_queue_size = 128

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.files, self.requests, self.bytes_sent = {}, [], []
        self.gives_etags = True
        self.fallback = None
        self.url = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        pass

    def paths(self):
        return [path for path, *_ in self.requests]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _allow_only_loopback(monkeypatch):
    """Fail a request for the real service, should a client overlook its endpoint."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


class Hub:
    """Hugging Face's Hub on one server and its CDN on another, as far as datasets are read.

    As there, a file's address redirects to a signed one that names its content, the signature holds
    only for a range that was named when it was made, and the token is needed at the Hub alone.

    Attributes:
        resolved: The path of each request to the resolver.
        tokens_at_cdn: The Authorization header of each request to the CDN.
        signature: The one that is valid now.
        refusals: How many of the next requests the resolver answers with 429.
        gives_digests: Whether the resolver says which version it redirects to.
    """

    TOKEN = "hf_test"

    def __init__(self, server, cdn, monkeypatch):
        self._server, self._cdn = server, cdn
        self.resolved, self.tokens_at_cdn = [], []
        self.signature, self.refusals = 0, 0
        self.gives_digests = True
        self._contents = {}
        _allow_only_loopback(monkeypatch)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": server.url})
        monkeypatch.setenv("HF_TOKEN", self.TOKEN)
        cdn.fallback = self._serve

    def publish(self, dataset, files):
        """Put files at the top of a dataset, in place of those that were there."""
        tree = []
        for name, data in files.items():
            digest = hashlib.sha256(data).hexdigest()
            self._contents[digest] = data
            lfs = {"oid": digest, "size": len(data), "pointerSize": 130}
            blob = hashlib.sha1(digest.encode()).hexdigest()
            tree.append({"type": "file", "path": name, "size": len(data), "oid": blob, "lfs": lfs})
            resolve = functools.partial(self._resolve, digest)
            self._server.files[f"/datasets/{dataset}/resolve/main/{name}"] = resolve
        about = {"id": dataset, "sha": "0" * 40}
        self._server.files[f"/api/datasets/{dataset}"] = json.dumps(about).encode()
        for question in ("tree", "paths-info"):  # the second is right for the first file alone
            self._server.files[f"/api/datasets/{dataset}/{question}/main"] = json.dumps(
                tree
            ).encode()

    def _resolve(self, digest, handler):
        self.resolved.append(handler.path)
        if handler.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return handler.answer(401)
        if self.refusals:
            self.refusals -= 1
            return handler.answer(429, RateLimit='"resolvers";r=0;t=0')
        target = f"{self._cdn.url}/{digest}/{self.signature}/{handler.headers.get('Range', 'any')}"
        version = {"X_Linked_Etag": f'"{digest}"', "X_Repo_Commit": "0" * 40}
        handler.answer(302, Location=target, **(version if self.gives_digests else {}))

    def _serve(self, handler):
        self.tokens_at_cdn.append(handler.headers["Authorization"])
        _, digest, signature, signed_range = handler.path.split("/")
        if int(signature) != self.signature or signed_range not in (
            "any",
            handler.headers["Range"],
        ):
            return handler.answer(403)
        handler.serve(self._contents[digest])


def serve_bucket(server, monkeypatch, bucket, files):
    """Make a server S3's endpoint, with a public bucket, for a user who has no credentials."""
    _allow_only_loopback(monkeypatch)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": server.url})

    def list_objects(handler):
        query = dict(parse_qsl(urlsplit(handler.path).query))
        prefix, entries = query.get("prefix", ""), {}
        for key in (key for key in sorted(files) if key.startswith(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition(query.get("delimiter") or "\0")
            fields = f"<Size>{len(files[key])}</Size><ETag>{etag_of(files[key])}</ETag>"
            entries[name] = f"<Contents><Key>{key}</Key>{fields}</Contents>"
            if slash:
                entries[name] = f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
        body = f"<KeyCount>{len(entries)}</KeyCount>{''.join(entries.values())}"
        handler.answer(200, f"<ListBucketResult>{body}</ListBucketResult>".encode())

    server.files[f"/{bucket}"] = list_objects
    server.files |= {f"/{bucket}/{key}": data for key, data in files.items()}
