"""A run as OpenTelemetry spans: one for the run, and one for each model call. They hold no text."""

import time
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from hardwon.core.errors import InputError
from hardwon.runs.events import CallFailed, Event, ModelCalled, RunEnded, RunStarted


class Tracing:
    """Turns events into spans. They go to the application's tracer provider, or else out by OTLP."""

    def __init__(self, models: Mapping[str, tuple[str, str]]) -> None:
        """`models` has each role's provider and model."""
        if not find_spec("opentelemetry.sdk") or not find_spec("opentelemetry.exporter"):
            raise InputError("--otel needs the extra `otel`: install Hardwon again as `.[otel]`.")
        self._models = models

    def __call__(self, event: Event) -> None:
        from opentelemetry import trace

        if isinstance(event, RunStarted):
            self._own = (
                _exporting() if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) else None
            )
            self._tracer = (self._own or trace.get_tracer_provider()).get_tracer("hardwon")
            self._run = self._tracer.start_span(
                f"hardwon {event.command}", attributes={"hardwon.run": event.run}
            )
        elif isinstance(event, ModelCalled | CallFailed):
            self._record_call(event)
        elif isinstance(event, RunEnded):
            self._run.set_attributes({"hardwon.status": event.status, "hardwon.calls": event.usage.calls})
            if event.status == "failed":
                self._run.set_status(trace.StatusCode.ERROR)
            self._run.end()
            if self._own:
                self._own.shutdown()
        elif event.stored:
            self._run.add_event(event.kind)

    def _record_call(self, event: ModelCalled | CallFailed) -> None:
        from opentelemetry import trace

        provider, model = self._models.get(event.role, ("", ""))
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "hardwon.role": event.role,
        }
        parent, started = trace.set_span_in_context(self._run), time.time_ns() - int(event.seconds * 1e9)
        span = self._tracer.start_span(
            f"chat {model}", parent, trace.SpanKind.CLIENT, attributes, start_time=started
        )
        if isinstance(event, CallFailed):
            span.set_attribute("error.type", event.error_type)
            span.set_status(trace.StatusCode.ERROR)
        else:
            span.set_attribute("gen_ai.usage.input_tokens", event.usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", event.usage.output_tokens)
        span.end()


def _exporting() -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from_the_environment = OTELResourceDetector().detect().attributes
    resource = Resource.create({"service.name": "hardwon", **from_the_environment})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
