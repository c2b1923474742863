"""Every way of signing in, against one broker that has a listener for each and enforces ACLs."""

import asyncio
import base64
import json
import sys
import time
import types

import pytest
from aiohttp import encode_basic_auth, web
from aiohttp.test_utils import TestServer

from tests.support.kafka import Kafka, create_topic, read_topic
from tests.support.process import free_port
from tracegrade.adapters.environment import read_settings
from tracegrade.adapters.kafka.connection import kafka_broker
from tracegrade.core.config.loader import parse_config
from tracegrade.core.config.model import Config
from tracegrade.serve.connections import check_connections

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def secure(certificates):
    modules = "org.apache.kafka.common.security"
    scram = f"{modules}.scram.ScramLoginModule required;"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.bundle,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl.plain.sasl.jaas.config": (
            f'{modules}.plain.PlainLoginModule required user_app="{PASSWORD}" user_guest="{PASSWORD}";'
        ),
        "listener.name.sasl.oauthbearer.sasl.jaas.config": (
            f'{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # or the token's expiry
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:app;User:CN=tracegrade",
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=app,password={PASSWORD}]" for bits in (256, 512)]
    with Kafka({"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL"}, settings, users) as server:
        asyncio.run(create_topic(server.address, "otlp_spans"))
        yield server


def unsigned_token(lifetime):
    claims = {"sub": "app", "iat": time.time() - 1, "exp": time.time() + lifetime}
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims)]
    return b".".join([*parts, b""]).replace(b"=", b"").decode()


@pytest.fixture
async def identity_provider():
    issued = []

    async def grant(request):
        form = await request.post()
        if request.headers["Authorization"] != encode_basic_auth("app", PASSWORD):
            raise web.HTTPUnauthorized
        assert dict(form) == {"grant_type": "client_credentials", "scope": "kafka"}
        issued.append(unsigned_token(3))
        return web.json_response({"access_token": issued[-1], "expires_in": 3})

    app = web.Application()
    app.router.add_post("/token", grant)
    async with TestServer(app, host="127.0.0.1") as server:
        security = {"sasl": "OAUTHBEARER", "username": "app", "scope": "kafka"}
        yield security | {"token_url": str(server.make_url("/token"))}, issued


@pytest.fixture
def place(secure, certificates):
    def make(listener, security, password=PASSWORD):
        config = Config(kafka={"security": {"ca_file": certificates.ca} | security})
        address = secure.addresses.get(listener, listener)
        return config, read_settings(
            kafka_bootstrap_servers=address, kafka_password=password, private_database=False
        )

    return make


async def round_trip(secure, config, settings):
    topic = await create_topic(secure.address, partitions=1)
    async with kafka_broker(config.kafka, settings) as broker:
        await broker.publish(b"hello", topic)
        subscriber = broker.subscriber(topic, group_id=topic, auto_offset_reset="earliest")
        await subscriber.start()
        return (await subscriber.get_one(timeout=30)).body


async def faults(config, settings):
    _, *checks = await check_connections(config, settings)
    found = " | ".join(check.detail for check in checks if not check.ok)
    assert settings.kafka_password is None or settings.kafka_password.get_secret_value() not in found
    return found


async def test_tls_and_mutual_tls(secure, place, certificates):
    assert await round_trip(secure, *place("TLS", {})) == b"hello"
    mutual = place("MTLS", {"cert_file": certificates.cert, "key_file": certificates.key})
    assert await round_trip(secure, *mutual) == b"hello"
    assert await faults(*mutual) == ""


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
async def test_passwords(secure, place, mechanism):
    assert await round_trip(secure, *place("SASL", {"sasl": mechanism, "username": "app"})) == b"hello"
    assert "credentials" in await faults(*place("SASL", {"sasl": mechanism, "username": "app"}, "mistyped"))


async def test_secret_files_are_found_beside_the_configuration(secure, certificates, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    (tmp_path / "token").write_text(unsigned_token(600) + "\n")
    settings = read_settings(kafka_bootstrap_servers=secure.addresses["SASL"])
    for keys in ("SCRAM-SHA-512, username: app, password_file: password", "OAUTHBEARER, token_file: token"):
        text = f"kafka: {{security: {{ca_file: {certificates.ca}, sasl: {keys}}}}}"
        config = parse_config(text.encode(), tmp_path / "tracegrade.yaml")
        assert await round_trip(secure, config, settings) == b"hello"


async def test_nothing_is_lost_or_repeated_as_oauth_tokens_expire(secure, place, identity_provider):
    security, issued = identity_provider
    config, settings = place("SASL", security)
    topic, sent, received = await create_topic(secure.address, partitions=1), [], []
    async with kafka_broker(config.kafka, settings) as broker:
        subscriber = broker.subscriber(topic, group_id=topic, auto_offset_reset="earliest")
        await subscriber.start()
        deadline = time.monotonic() + 7  # past the end of two tokens
        while time.monotonic() < deadline:
            sent.append(str(len(sent)).encode())
            await broker.publish(sent[-1], topic)
            received.append((await subscriber.get_one(timeout=30)).body)
            await asyncio.sleep(0.2)
    assert len(issued) >= 2
    assert received == sent == [record.value for record in await read_topic(secure.address, topic)]


async def test_msk_iam_presents_the_signers_token(secure, place, monkeypatch):
    """Only AWS can check a signature, so the signer is replaced: this tests the wiring."""
    config, settings = place("SASL", {"sasl": "AWS_MSK_IAM", "region": "eu-west-1"})
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    assert "`msk` extra" in await faults(config, settings)
    signer = types.SimpleNamespace(generate_auth_token={"eu-west-1": (unsigned_token(600), 0)}.get)
    monkeypatch.setitem(
        sys.modules, "aws_msk_iam_sasl_signer", types.SimpleNamespace(MSKAuthTokenProvider=signer)
    )
    assert await round_trip(secure, config, settings) == b"hello"


async def test_check_says_what_to_fix(place, identity_provider):
    scram = {"sasl": "SCRAM-SHA-512", "username": "app"}
    for case, advice in [
        (place(f"127.0.0.1:{free_port()}", {}), "cannot reach"),
        (place("SSL://127.0.0.1:9093", {}), "with no scheme"),
        (place("TLS", {"ca_file": None, "tls": True}), "is not trusted"),
        (place("TLS", {"ca_file": "absent.pem"}), "kafka.security.ca_file: cannot load"),
        (place("TLS", {"ca_file": None}), "expects no SASL without TLS"),
        (place("PLAIN", {}), "refused the TLS handshake"),
        (place("MTLS", {}), "cert"),
        (place("SASL", scram, password=None), "needs TRACEGRADE_KAFKA_PASSWORD"),
        (place("SASL", identity_provider[0], "mistyped"), "cannot get a token for Kafka: 401"),
    ]:
        assert advice in await faults(*case)


async def test_check_names_missing_permissions(place):
    found = await faults(*place("SASL", {"sasl": "PLAIN", "username": "guest"}))
    for advice in ("allow Describe and Read", "create the topic yourself", "allow Read on groups"):
        assert advice in found
