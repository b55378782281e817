import http.server
import threading
import types

import pytest


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files` on loopback, with empty caches. Names in `broken` stop half-way."""
    served = types.SimpleNamespace(files={}, broken=set(), requests=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            served.requests.append(name)
            if name not in served.files:
                self.send_error(404)
                return
            content = served.files[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if name in served.broken else content)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        served.url = f"http://127.0.0.1:{listener.server_port}/"
        monkeypatch.setenv("LCT_MIRROR", served.url)
        monkeypatch.setenv("LCT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield served
        listener.shutdown()
