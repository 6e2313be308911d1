"""Each vendor's own library signs in: through the proxy, trusting the private CA, and seldom.

Every library is given a made-up identity whose token service is on loopback, so its chain stops
there.
"""

import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from aiohttp import web

from secondchair.catalog import load_catalog
from secondchair.config import parse
from secondchair.upstreams import open_upstream
from secondchair.upstreams.cloud import credentials
from secondchair.upstreams.cloud.credentials import ASK_AGAIN_AFTER, TRUST_FOR, Renewed
from secondchair.wire.errors import ApiError, SetupError
from tests.clouds.fakes import ACCOUNT, AWS_KEYS, PROJECT, REGION, on
from tests.harness import UPSTREAM_KEY, text_of, user
from tests.harness.fake import in_background
from tests.harness.tls import PrivateCa

STS_REPLY = f"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult>
<Credentials><AccessKeyId>{AWS_KEYS.access_key}</AccessKeyId>
<SecretAccessKey>{AWS_KEYS.secret_key}</SecretAccessKey>
<SessionToken>{AWS_KEYS.token}</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>
</Credentials><AssumedRoleUser><Arn>arn:aws:sts::{ACCOUNT}:assumed-role/gateway/1</Arn>
</AssumedRoleUser></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""


class Company(PrivateCa):
    """A proxy that ends TLS with the company's own CA, and a token service behind it.

    Nothing speaks TLS on the ports that the gateway is given, so only the proxy leads there.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.reachable, self.token_requests, self.refuses = set(), [], False
        in_background(self.start())

    async def start(self):
        self.tokens = web.ServerRunner(web.Server(self.issue), shutdown_timeout=0.1)
        await self.tokens.setup()
        await web.TCPSite(self.tokens, "127.0.0.1", 0).start()
        self.token_url = self.expose(f"http://127.0.0.1:{self.tokens.addresses[0][1]}")
        self.proxy = await asyncio.start_server(self.tunnel, "127.0.0.1", 0)
        self.proxy_url = f"http://127.0.0.1:{self.proxy.sockets[0].getsockname()[1]}"

    async def stop(self):
        self.proxy.close()
        await self.tokens.cleanup()

    def expose(self, url):
        self.reachable.add(url.split("/")[2])
        return url.replace("http:", "https:")

    async def issue(self, request):
        form = await request.post()
        self.token_requests.append(form)
        if self.refuses:
            return web.json_response({"error": f"invalid_grant for {PROJECT}"}, status=400)
        if "WebIdentityToken" in form:
            return web.Response(text=STS_REPLY, content_type="text/xml")
        token = {"access_token": UPSTREAM_KEY, "expires_in": 3600, "token_type": "Bearer"}
        return web.json_response(token)

    async def tunnel(self, reader, writer):
        target = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
        with suppress(OSError):
            if target in self.reachable:
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await writer.start_tls(self.tls)
                answers, requests = await asyncio.open_connection(*target.split(":"))
                await asyncio.gather(pipe(reader, requests), pipe(answers, writer))
        writer.close()


async def pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@pytest.fixture(scope="module")
def premises(tmp_path_factory):
    company = Company(tmp_path_factory.mktemp("company"))
    yield company
    in_background(company.stop())


@pytest.fixture
def company(premises):
    premises.token_requests, premises.refuses = [], False
    return premises


def start(start_gateway, cloud, company):
    account = {
        "type": "service_account",
        "project_id": PROJECT,
        "client_email": f"gateway@{PROJECT}.iam.gserviceaccount.com",
        "private_key": company.key.decode(),
        "token_uri": company.token_url,
    }
    env = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL_STS": company.token_url,
        "AWS_ROLE_ARN": f"arn:aws:iam::{ACCOUNT}:role/gateway",
        "AWS_WEB_IDENTITY_TOKEN_FILE": "identity",
        "AZURE_AUTHORITY_HOST": company.token_url,
        "AZURE_CLIENT_ID": "made-up-client",
        "AZURE_FEDERATED_TOKEN_FILE": "identity",
        "AZURE_TENANT_ID": "made-up-tenant",
        "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
        "GOOGLE_APPLICATION_CREDENTIALS": "account.json",
    }
    settings = cloud.settings(
        base_url=company.expose(cloud.url + cloud.base_path),
        api_key_env=None,
        proxy=company.proxy_url,
        ca_file=company.ca_file,
    )
    files = {"identity": "made-up-identity", "account.json": json.dumps(account)}
    return start_gateway({"upstreams": {"cloud": settings}}, env=env, files=files)


@on("bedrock", "foundry", "vertex")
def test_a_sign_in_fails_quietly_and_then_serves_many_calls_through_a_proxy(
    cloud, company, start_gateway
):
    gateway = start(start_gateway, cloud, company)
    company.refuses = True
    body = {"model": "claude-opus-4-8", "max_tokens": 9, "messages": [user("Hello.")]}
    response = gateway.http.post("/v1/messages", json=body)
    assert response.status_code == 502
    assert "secondchair doctor" in response.text
    assert PROJECT not in response.text + gateway.log
    assert company.token_requests

    company.refuses, company.token_requests = False, []
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: gateway.ask(model=body["model"]), range(12)))
    assert {text_of(reply) for reply in replies} == {"OK."}
    assert len(company.token_requests) == 1


class Library:
    """A blocking source of tokens, which answers when the test lets it."""

    def __init__(self):
        self.asked, self.failing, self.may_answer = 0, False, threading.Event()
        self.may_answer.set()

    def __call__(self):
        self.asked += 1
        assert self.may_answer.wait(10)
        if self.failing:
            raise RuntimeError(ACCOUNT)
        return self.asked


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1e9)
    monkeypatch.setattr(credentials, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


async def test_calls_do_not_wait_for_a_renewal(clock):
    library = Library()
    token = Renewed("cloud", library, 10)
    assert await asyncio.gather(*(token.get() for _ in range(9))) == [1] * 9
    library.may_answer.clear()
    clock.now += ASK_AGAIN_AFTER + 1
    assert [await token.get() for _ in range(9)] == [1] * 9
    library.may_answer.set()
    clock.now += TRUST_FOR
    assert (await token.get(), library.asked) == (2, 2)


async def test_an_old_token_is_not_used_once_it_may_have_expired(clock):
    library = Library()
    token = Renewed("cloud", library, 10)
    await token.get()
    library.failing = True
    clock.now += TRUST_FOR - 1
    assert await token.get() == 1
    clock.now += 2
    with pytest.raises(ApiError) as raised:
        await token.get()
    assert ACCOUNT not in raised.value.message + raised.value.cause


async def test_a_library_that_hangs_costs_a_deadline_and_one_thread():
    library = Library()
    library.may_answer.clear()
    token = Renewed("cloud", library, 0.02)
    for _ in range(3):
        with pytest.raises(ApiError, match="TimeoutError"):
            await token.get()
    library.may_answer.set()
    assert library.asked <= 1


def build(**settings):
    config = parse({"upstreams": {"cloud": settings}})
    return open_upstream("cloud", config.upstreams["cloud"], load_catalog())


@pytest.mark.parametrize(
    ("settings", "module", "extra"),
    [
        ({"kind": "bedrock", "region": REGION}, "botocore", "aws"),
        ({"kind": "vertex", "region": "global", "project": PROJECT}, "google.auth", "google"),
        ({"kind": "foundry", "resource": "made-up"}, "azure.identity", "azure"),
    ],
)
def test_a_missing_extra_gives_the_install_command(settings, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=rf'pip install "\.\[{extra}]"'):
        build(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "bedrock"}, "region: Field required. Add it, or export AWS_REGION"),
        ({"kind": "bedrock", "region": "sa-east-1"}, 'inference_profile: .* Set it to "global"'),
        ({"kind": "bedrock", "region": "evil.example/"}, "cloud.region: "),
        ({"kind": "bedrock", "profile": "a", "api_key_env": "B"}, "two ways to sign in"),
        ({"kind": "aws", "region": REGION}, "workspace_id: Field required"),
        ({"kind": "vertex", "region": "global"}, "project: Field required"),
        ({"kind": "foundry"}, "resource: Field required"),
    ],
)
def test_a_setting_that_is_missing_or_wrong_is_named(settings, message, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(SetupError, match=message):
        build(**settings)
