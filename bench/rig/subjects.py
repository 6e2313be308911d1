"""How to start each program under test."""

import json
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from bench.rig.work import ADVISOR, EXECUTOR, OPEN_MODEL
from tests.harness.tls import PrivateCa

ROOT = Path(__file__).resolve().parents[2]


class Subject:
    name: str
    health = "/healthz"
    ca_file = None
    """Set by `command`, if it speaks TLS."""

    def install(self):
        """Fetch what it needs, while there is still a network."""

    def command(self, port, upstream, folder):
        """Its command line. It runs in `folder`, where this may write its configuration."""
        raise NotImplementedError

    def environment(self):
        return {"PYTHONPATH": str(ROOT)}

    def request(self, work):
        """The headers and the body that ask it for this work."""
        return work.headers, work.body(work.model)

    def serves(self, work):
        return True


class Mock(Subject):
    name = "mock upstream"
    health = "/calls"
    module = "bench.rig.mock"

    def __init__(self, *, secure=False):
        self.secure = secure

    def command(self, port, upstream, folder):
        if self.secure:
            self.ca_file = PrivateCa(folder).ca_file
        return [sys.executable, "-m", self.module, port]


class Unruly(Mock):
    module = "bench.rig.unruly"


class BareRelay(Subject):
    name = "bare relay"

    def command(self, port, upstream, folder):
        return [sys.executable, "-m", "bench.rig.relay", port, upstream]


class Secondchair(Subject):
    """As it comes: the ZDR policy, the ledger and the request log are all on."""

    name = "secondchair"

    def config(self, upstream):
        return f"""
            state_dir = "state"
            tools.advisor = "local"
            [upstreams.claude]
            kind = "anthropic"
            base_url = "{upstream}"
            claude_api = true
            models = ["claude-*"]
            [upstreams.open]
            kind = "openai"
            base_url = "{upstream}/v1"
            covered_by = ["zdr"]
        """

    def command(self, port, upstream, folder):
        (folder / "secondchair.toml").write_text(self.config(upstream))
        return [sys.executable, "-m", "secondchair", "serve", "--port", port]


class KeyedSecondchair(Secondchair):
    """With everything on: its own upstream keys, and a gateway key with a budget and a rate."""

    def config(self, upstream):
        keyed = super().config(upstream).replace("kind =", 'api_key_env = "UPSTREAM_KEY"\nkind =')
        return f"{keyed}\n[prices.{OPEN_MODEL}]\ninput = 1\noutput = 1"

    def environment(self):
        return {**super().environment(), "UPSTREAM_KEY": "made-up"}

    def command(self, port, upstream, folder):
        command = super().command(port, upstream, folder)
        add = ["keys", "add", "bench", "--budget", "1000000/month", "--rate", "10000000/minute"]
        self.key = subprocess.check_output(
            [sys.executable, "-m", "secondchair", *add],
            cwd=folder,
            env=self.environment(),
            stderr=subprocess.DEVNULL,
            text=True,
        ).strip()
        return command

    def request(self, work):
        headers, body = super().request(work)
        return {**headers, "x-api-key": self.key}, body


class Portkey(Subject):
    """The open-source gateway, without its console. It keeps no keys and no ledger."""

    name = "Portkey"
    health = "/"
    version = "1.15.2"
    prefix = ROOT / ".cache" / f"portkey-{version}"
    program = prefix / "node_modules/@portkey-ai/gateway/build/start-server.js"

    def install(self):
        if not shutil.which("npm"):
            sys.exit("Portkey needs Node.js and npm. Install them, or use --no-peers.")
        if not self.program.exists():
            options = ["--silent", "--no-package-lock", "--ignore-scripts", "--no-audit"]
            package = f"@portkey-ai/gateway@{self.version}"
            subprocess.run(
                ["npm", "install", "--prefix", self.prefix, *options, package], check=True
            )

    def command(self, port, upstream, folder):
        self.upstream = upstream
        return [shutil.which("node"), self.program, "--headless", f"--port={port}"]

    def environment(self):
        return {"NODE_ENV": "production"}

    def request(self, work):
        headers, body = super().request(work)
        route = {"x-portkey-provider": "anthropic", "x-portkey-custom-host": f"{self.upstream}/v1"}
        return {**headers, **route}, body

    def serves(self, work):
        return not (work.stream or work.advisor)


class LiteLLM(Subject):
    """One worker, with no database and no callbacks: its cheapest setting."""

    name = "LiteLLM"
    health = "/health/liveliness"
    version = "1.116.0"
    venv = ROOT / ".cache" / "litellm"
    master_key = f"sk-{secrets.token_hex(32)}"

    def install(self):
        if not any(self.venv.glob(f"lib/*/site-packages/litellm-{self.version}.dist-info")):
            print(f"Installing LiteLLM {self.version} in .cache/litellm", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", "--clear", self.venv], check=True)
            package = f"litellm[proxy]=={self.version}"
            subprocess.run(
                [self.venv / "bin/python", "-m", "pip", "install", "-q", package], check=True
            )

    def models(self, upstream):
        """The parameters of each model name that it serves."""
        return {
            EXECUTOR: {"model": f"anthropic/{EXECUTOR}", "api_base": upstream},
            ADVISOR: {"model": f"anthropic/{ADVISOR}", "api_base": upstream},
            OPEN_MODEL: {"model": f"openai/{OPEN_MODEL}", "api_base": f"{upstream}/v1"},
            # It runs its own advisor loop for every provider but `anthropic`.
            "advised": {"model": f"azure_ai/{EXECUTOR}", "api_base": f"{upstream}/anthropic"},
        }

    def command(self, port, upstream, folder):
        config = {
            "model_list": [
                {"model_name": name, "litellm_params": {"api_key": "made-up", **params}}
                for name, params in self.models(upstream).items()
            ],
            "general_settings": {"master_key": self.master_key},
            "litellm_settings": {"use_chat_completions_url_for_anthropic_messages": True},
        }
        (folder / "litellm.yaml").write_text(json.dumps(config))
        options = ["--host", "127.0.0.1", "--port", port, "--num_workers", "1"]
        return [self.venv / "bin/litellm", "--config", "litellm.yaml", *options]

    def environment(self):
        # Without these it downloads each table at start.
        tables = (
            "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS BLOG_POSTS AUTOROUTER_PRESETS POLICY_TEMPLATES"
        )
        return {f"LITELLM_LOCAL_{table}": "True" for table in tables.split()}

    def request(self, work):
        headers = {**work.headers, "x-api-key": self.master_key}
        return headers, work.body("advised" if work.advisor else work.model)
