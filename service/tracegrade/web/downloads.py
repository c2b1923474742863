"""Files that the API and the console both send."""

from fastapi.responses import StreamingResponse

from tracegrade.features.explore.export import MEDIA_TYPES, ExportFormat, export_verdicts
from tracegrade.features.explore.matches import Matches
from tracegrade.features.runtime import Runtime


def verdicts_file(runtime: Runtime, matches: Matches, form: ExportFormat) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="verdicts.{form}"'}
    return StreamingResponse(export_verdicts(runtime, matches, form), 200, headers, MEDIA_TYPES[form])
