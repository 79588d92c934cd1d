"""The built-in profiles: ordinary policies, shipped as TOML files beside this one."""

import os

NAMES = (
    "cloud-metadata",
    "host",
    "container-hosts",
    "kubernetes",
    "private",
    "internet",
    "sandbox",
    "airgap",
)


def text(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.toml"), encoding="utf-8") as file:
        return file.read()
