import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from qfraud.data import download

HEADER = ",".join(["Time", *(f"V{n}" for n in range(1, 29)), "Amount", "Class"])
FILE = f"{HEADER}\n0,{'-1.5,' * 29}0\n1,{'0.5,' * 29}1\n".encode()
BODIES = {
    "/exact": FILE,
    "/crlf": FILE.replace(b"\n", b"\r\n"),
    "/changed": FILE.replace(b"0.5", b"0.6", 1),
    "/page": b"<html>Please sign in</html>",
    "/cut": FILE,
    "/huge": FILE * 100,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if (body := BODIES.get(self.path)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:-9] if self.path == "/cut" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server_url(monkeypatch, tmp_path):
    """A server on loopback, which also replaces the default download URL."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        reference = download.PublishedFile(
            f"{url}/exact", hashlib.sha256(FILE).hexdigest(), 2, 1, 58.0, 10_000
        )
        monkeypatch.setattr(download, "ULB", reference)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.chdir(tmp_path)
        yield url
        server.shutdown()


def test_fetch_skips_existing_file(server_url, qfraud, tmp_path):
    assert "ODbL" in qfraud("data", "fetch", "ulb").stdout
    assert (tmp_path / "data/creditcard.csv").read_bytes() == FILE
    assert "Already there" in qfraud("data", "fetch", "ulb", "--url", f"{server_url}/missing").stdout


def test_fetch_verifies_reencoded_copy_by_values(server_url, qfraud):
    result = qfraud("data", "fetch", "ulb", "--url", f"{server_url}/crlf")
    assert result.exit_code == 0
    assert "different checksum" in result.stderr


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/changed", "values differ"),
        ("/page", "not the ULB file"),
        ("/cut", "was interrupted"),
        ("/huge", "larger than"),
        ("/missing?token=hidden", "404"),
    ],
)
def test_fetch_leaves_no_file_after_failure(server_url, qfraud, tmp_path, path, message):
    result = qfraud("data", "fetch", "ulb", "-o", "ulb.csv", "--url", server_url + path)
    assert result.exit_code == 1
    assert message in result.stderr
    assert "hidden" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_fetch_preserves_unrelated_file(server_url, qfraud, tmp_path):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    assert "exists and is not the ULB file" in qfraud("data", "fetch", "ulb", "-o", "mine.csv").stderr
    assert (tmp_path / "mine.csv").read_text() == "a,b\n1,2\n"


def test_full_ulb_file_matches_reference(full_data):
    assert download._describe_mismatch(full_data / "creditcard.csv.gz") is None
