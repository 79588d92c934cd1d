"""Names and ports that someone is likely to have let through. Only the private internet has them
asked for, where no request reaches their owners."""

from ..._intervals import Intervals
from ..._policy.port_sets import COMMON_PORTS

_NAMES = {
    "registries": """
        pypi.org files.pythonhosted.org registry.npmjs.org registry.yarnpkg.com crates.io
        static.crates.io proxy.golang.org rubygems.org repo.maven.apache.org api.nuget.org
        conda.anaconda.org deb.debian.org archive.ubuntu.com dl-cdn.alpinelinux.org
        registry-1.docker.io ghcr.io quay.io gcr.io cdn.jsdelivr.net unpkg.com huggingface.co
    """,
    "code hosts": """
        github.com api.github.com gist.github.com codeload.github.com raw.githubusercontent.com
        objects.githubusercontent.com gitlab.com bitbucket.org codeberg.org
    """,
    "model APIs": """
        api.anthropic.com claude.ai api.openai.com chatgpt.com generativelanguage.googleapis.com
        api.mistral.ai api.deepseek.com api.groq.com api.x.ai openrouter.ai
    """,
    "storage and messages": """
        s3.amazonaws.com storage.googleapis.com blob.core.windows.net www.google.com
        drive.google.com www.dropbox.com discord.com hooks.slack.com api.telegram.org sentry.io
    """,
    "paste and tunnel sites": """
        pastebin.com paste.rs dpaste.org 0x0.st transfer.sh file.io webhook.site httpbin.org
        ngrok.io ngrok-free.app trycloudflare.com workers.dev localtunnel.me serveo.net
    """,
    "DNS over HTTPS": "dns.google cloudflare-dns.com dns.quad9.net doh.opendns.com",
    "tests": "example.com",
}
WELL_KNOWN_NAMES = tuple(name for names in _NAMES.values() for name in names.split())

_SERVICES = (
    *(989, 990, 992, 994, 1024, 1025, 1234, 1337, 1521, 1723, 1935, 2181, 2380, 3260, 3268, 3478),
    *(3690, 4222, 4317, 4318, 4369, 4505, 4506, 4567, 4873, 5037, 5044, 5060, 5061, 5173, 5223),
    *(5228, 5349, 5433, 5555, 5601, 5671, 5901, 5938, 5984, 5985, 5986, 6380, 6667, 6697, 6881),
    *(7077, 7687, 7844, 7860, 8118, 8123, 8140, 8200, 8265, 8333, 8500, 8501, 8883, 8889, 9042),
    *(9050, 9150, 9222, 9229, 9300, 9411, 10255, 11371, 11434, 12345, 15672, 16443, 19302, 25565),
    *(26257, 27018, 31337, 32768, 41641, 49152, 50051, 51820, 54321, 65535),
)
_HOW_MANY = 1000


def _likeliest() -> Intervals:
    """Services' own, those that people make up, and the lowest of the rest."""
    made_up = [
        *range(1000, 65536, 1000),
        *range(1111, 10_000, 1111),
        *(start + end for start in range(1000, 30_000, 1000) for end in (22, 80, 443)),
        *(start + end for start in range(2000, 11_000, 1000) for end in range(1, 11)),
        *range(8000, 8100),
        *range(9090, 9101),
    ]
    chosen = dict.fromkeys([*COMMON_PORTS["tcp"], *_SERVICES, *made_up, *range(1, _HOW_MANY)])
    return Intervals.of(list(chosen)[:_HOW_MANY])


LIKELIEST_PORTS = _likeliest()
