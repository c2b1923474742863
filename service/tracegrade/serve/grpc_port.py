"""Opens the gRPC port, which a Collector or another `serve` on this machine may well hold already."""

import logging
import os
from typing import TYPE_CHECKING

from fastapi import FastAPI
from prometheus_client import Gauge

from tracegrade.core.errors import BadInput

if TYPE_CHECKING:
    from tracegrade.web.grpc_receiver import GrpcReceiver

logger = logging.getLogger(__name__)

USUAL_PORT = 4317

GRPC_PORT = Gauge("tracegrade_grpc_port", "The port on which this process takes OTLP over gRPC, or 0.")


def open_grpc(app: FastAPI, host: str, chosen_port: int | None) -> "GrpcReceiver | None":
    """A port that the user chose must be free. Without the usual one, the service goes on over HTTP."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own lines would not be JSON
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # no child process uses it
    from tracegrade.web.grpc_receiver import GrpcReceiver

    receiver = GrpcReceiver(app.state.intake, app.state.identities, app.state.upload_room)
    port = USUAL_PORT if chosen_port is None else chosen_port
    if bound := receiver.bind(host, port):
        GRPC_PORT.set(bound)
        logger.info("taking OTLP over gRPC", extra={"host": host, "port": bound})
        return receiver
    if chosen_port is not None:
        raise BadInput(f"cannot listen on {host}:{port}; choose another --grpc-port")
    logger.warning(
        f"{host}:{port} is taken, so OTLP over gRPC is off; choose a --grpc-port, or pass --no-grpc"
    )
    return None
