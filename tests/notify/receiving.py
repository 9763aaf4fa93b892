"""A webhook and a mail server that keep what they get."""

import json
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from aiosmtpd.controller import Controller

from tests.programs import free_port


class Webhook:
    """It answers with `status` and `answer`, and only while `awake` is set.

    It answers 400 to a body that it `refuses`.
    """

    def __init__(self):
        self.got, self.calls, self.status, self.awake = [], [], 200, Event()
        self.answer, self.refuses = b"ok", lambda body: False
        self.awake.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                hook.calls.append(self.path)
                hook.awake.wait()
                status = 400 if body and hook.refuses(json.loads(body)) else hook.status
                if status == 200 and body:
                    hook.got.append({"path": self.path, **json.loads(body)})
                self.send_response(status)
                self.send_header("Content-Length", str(len(hook.answer)))
                self.end_headers()
                self.wfile.write(hook.answer)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.address = f"127.0.0.1:{self.port}"
        Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def titles(self):
        return [each["title"] for each in self.got if "title" in each]

    def close(self):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    def __init__(self, refused=None):
        self.refused = refused
        self.got, port = [], free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=monitor@example.com&to=risk@example.com"
        self._controller = Controller(self, hostname="127.0.0.1", port=port, ready_timeout=60)
        self._controller.start()
        self.close = self._controller.stop

    async def handle_DATA(self, server, session, envelope):
        if self.refused and self.refused in envelope.content:
            return "554 This looks like spam"
        self.got.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"
