"""A web server on loopback that can fail in the ways that real ones do."""

import contextlib
import http.server
import re
import threading


class FileHost(http.server.ThreadingHTTPServer):
    """Serves `files` by name. Each answer that would send a file takes the next of `faults`.

    A fault is a status, or "silence" (no answer), or "drop", "stall" or "trickle" (half-way).
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.files, self.faults, self.resumes = {}, iter(()), True
        self.requests = []  # The headers of each.
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()

    def offsets(self):
        """Returns where each request to resume asked to start."""
        return [int(each["Range"][6:-1]) for each in self.requests if "Range" in each]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.requests.append(self.headers)
        content = host.files.get(self.path.rpartition("/")[2])
        fault = 404 if content is None else next(host.faults, None)
        with contextlib.suppress(ConnectionError):
            if isinstance(fault, int):
                self.send_error(fault)
            elif fault == "silence":
                host.closing.wait()
            else:
                self.send_body(self.send_head(content), fault)

    def send_head(self, content):
        asked = self.server.resumes and re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(asked[1]) if asked else 0
        self.send_response(206 if asked else 200)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        return content[start:]

    def send_body(self, body, fault):
        self.wfile.write(body[: len(body) // 2] if fault else body)
        if fault == "stall":
            self.server.closing.wait()
        if fault == "trickle":
            for position in range(len(body) // 2, len(body)):
                if self.server.closing.wait(0.02):
                    return
                self.wfile.write(body[position : position + 1])

    def log_message(self, *arguments):
        pass
