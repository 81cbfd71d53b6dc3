"""The exit does not wait for librdkafka's threads, which may then be inside OpenSSL."""

import contextlib
import socket
import ssl
import threading

from support import wait_for
from support.certificates import make_certificate

EXIT_COUNT = 3


def serve_handshakes(listener, context, failures):
    with contextlib.suppress(OSError):
        while True:
            connection, _ = listener.accept()
            try:
                context.wrap_socket(connection, server_side=True).close()
            except OSError as error:
                failures.append(error)


def test_the_exit_is_clean_during_tls_handshakes(make_rig, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(tmp_path, "server"))
    other_certificate, _ = make_certificate(tmp_path, "other")
    failures = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = [listener, context, failures]
        threading.Thread(target=serve_handshakes, args=arguments, daemon=True).start()
        broker = {
            "kind": "kafka",
            "address": f"127.0.0.1:{listener.getsockname()[1]}",
            "tls": "on",
            "tls_ca": other_certificate,
            "librdkafka.reconnect.backoff.ms": 0,
            "librdkafka.enable.sparse.connections": "false",
        }
        sidecar = make_rig().sidecar(start=False, sections={"broker": broker})
        for _ in range(EXIT_COUNT):
            failures.clear()
            app = sidecar.start().connect()
            app.send(subscribe={"subscription": "orders", "concurrency": 1})
            wait_for(lambda: failures, "a failed handshake")
            sidecar.stop()
        listener.shutdown(socket.SHUT_RDWR)
