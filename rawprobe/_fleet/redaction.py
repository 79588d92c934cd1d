"""A Job as it may be shown: without the logins that its proxies' URLs hold. No I/O."""

import copy
from typing import Any

from .._logins import without_logins
from .job import is_proxy_variable


def redacted(job: dict[str, Any]) -> dict[str, Any]:
    job = copy.deepcopy(job)
    template = job["spec"]["template"]
    annotations = template["metadata"]["annotations"]
    annotations |= {key: without_logins(text) for key, text in annotations.items()}
    for variable in template["spec"]["containers"][0]["env"]:
        if "value" in variable:
            # Any other is there because a proxy's variable refers to it, perhaps for a password.
            is_url = is_proxy_variable(variable["name"])
            variable["value"] = without_logins(variable["value"]) if is_url else "***"
    return job
