import pytest


@pytest.fixture
def gateway(gateways, upstream, site, search):
    return gateways(
        {
            "upstreams": {"fake": upstream.settings()},
            "tools": dict.fromkeys(("advisor", "web_search", "web_fetch"), "local"),
            "search": search.settings(blocked_domains=["banned.example"]),
            "fetch": site.settings(blocked_domains=["banned.example"], max_bytes=200_000),
        },
        # A fetch that used this proxy would fail, and one that sent this login would be seen.
        env={"NETRC": "netrc", "ALL_PROXY": site.url},
        files={"netrc": "default login someone password made-up"},
    )
