"""OpenTelemetry spans in the GenAI conventions, drawn from an entry after its request has ended."""

from collections.abc import Sequence

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from secondchair import __version__
from secondchair.config import Config
from secondchair.store.entry import Entry
from secondchair.store.prices import NANO
from secondchair.wire.codec import Json

_PROVIDERS = {
    "aws": "anthropic",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "foundry": "azure.ai.inference",
}


class Spans:
    def __init__(self, config: Config, endpoint: str) -> None:
        self._providers = {
            name: _PROVIDERS.get(each.kind, each.kind) for name, each in config.upstreams.items()
        }
        resource = Resource.create({"service.name": "secondchair", "service.version": __version__})
        exporter = OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces")
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("secondchair", __version__)

    def close(self) -> None:
        self._provider.shutdown()

    def send(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._trace(entry)

    def _trace(self, entry: Entry) -> None:
        def span(
            name: str,
            kind: SpanKind,
            parent: Context | None,
            times: tuple[float, float],
            error: str,
            attributes: Json,
        ) -> trace.Span:
            started, ended = (round((entry.at + each) * NANO) for each in times)
            attributes = {key: value for key, value in attributes.items() if value is not None}
            made = self._tracer.start_span(name, parent, kind, attributes, start_time=started)
            if error:
                made.set_attribute("error.type", error)
                made.set_status(StatusCode.ERROR)
            made.end(max(started, ended))
            return made

        request = {
            "http.response.status_code": entry.status,
            "gen_ai.request.model": entry.model or None,
            "secondchair.request_id": entry.id,
            "secondchair.tenant": entry.tenant,
            "secondchair.key": entry.key or None,
            "secondchair.retention": entry.retention or None,
        }
        failure = str(entry.status) if entry.status >= 500 else ""
        # Any other path is the client's own invention, or holds an id.
        route = entry.endpoint if entry.model else "/v1/*"
        root = span(route, SpanKind.SERVER, None, (0, entry.seconds), failure, request)
        parent = trace.set_span_in_context(root)
        for each in entry.iterations:
            if each.role == "search":
                continue
            chat = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": self._providers.get(each.upstream),
                "gen_ai.request.model": each.model,
                "gen_ai.usage.input_tokens": each.prompt_tokens,
                "gen_ai.usage.output_tokens": each.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": each.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": each.cache_write_tokens,
                "secondchair.role": each.role,
                "secondchair.upstream": each.upstream,
                "secondchair.cost": None if each.cost is None else each.cost / NANO,
            }
            times = each.started, each.ended
            span(f"chat {each.model}", SpanKind.CLIENT, parent, times, each.cause, chat)
        for run in entry.runs:
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": run.tool}
            failure = "" if run.outcome == "ok" else run.outcome
            times = run.started, run.ended
            span(f"execute_tool {run.tool}", SpanKind.INTERNAL, parent, times, failure, tool)
