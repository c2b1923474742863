"""Spring AI: `spring.ai.*`. Its own spans all have the operation name `framework`."""

from tracegrade.core.reading.dialects.base import as_documents
from tracegrade.core.reading.dialects.openllmetry import OpenLLMetry
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.model import Document

MARKER = "spring.ai.kind"
OFFERED_TOOLS = "spring.ai.model.request.tool.names"
TOOL_NAME = "spring.ai.tool.definition.name"
_QUERY, _DOCUMENTS = "db.vector.query.content", "db.vector.query.response.documents"


class SpringAI(OpenLLMetry):
    capture_setting = (
        "add an ObservationFilter that writes gen_ai.prompt and gen_ai.completion, and set "
        "spring.ai.tools.observations.include-content=true"
    )
    has_running_usage = True
    input_keys = ("spring.ai.tool.call.arguments", _QUERY, *OpenLLMetry.input_keys)
    output_keys = ("spring.ai.tool.call.result", _DOCUMENTS, *OpenLLMetry.output_keys)
    tool_name_keys = (TOOL_NAME, *OpenLLMetry.tool_name_keys)
    tool_id_keys = ("spring.ai.tool.call.id", *OpenLLMetry.tool_id_keys)
    session_keys = (*OpenLLMetry.session_keys, "spring.ai.chat.client.conversation.id")

    def kind(self, span: Span) -> str | None:
        if TOOL_NAME in span.attributes or span.text(MARKER) == "tool_call":
            return "tool"
        if span.text(MARKER) == "vector_store":
            return "retriever" if _QUERY in span.attributes else None
        return super().kind(span)

    def documents(self, span: Span) -> list[Document]:

        return as_documents(maybe_json(span.value(_DOCUMENTS)))
