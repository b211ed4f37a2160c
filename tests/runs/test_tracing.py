import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import hardwon


def test_spans_go_out_only_when_asked_for_and_hold_no_text(server, monkeypatch):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        hardwon.ask("A private question", **server.options)
        hardwon.ask("A private question", otel=True, **server.options)
        collector.shutdown()
    [body] = received
    call, run = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    assert (run.name, call.name, call.parent_span_id) == ("hardwon ask", "chat fake", run.span_id)
    assert (b"gen_ai.usage.input_tokens" in body, b"private" in body) == (True, False)
