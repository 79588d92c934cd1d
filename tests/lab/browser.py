"""Headless Chromium, driven by its DevTools protocol over a pair of pipes."""

import base64
import itertools
import json
import os
import select
import subprocess

_FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-breakpad", "--remote-debugging-pipe"),
]
_LONGEST_WAIT = 90


class Browser:
    """`events` are those of the page that was opened last."""

    def __init__(self, directory):
        # It speaks on descriptors 3 and 4. In a process namespace, its children end with it.
        launcher = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            [*launcher, script, "sh", *_FLAGS, f"--user-data-dir={directory}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"HOME": str(directory)},
            bufsize=0,
        )
        self._ids, self._unread, self._session, self.events = itertools.count(1), b"", {}, []
        page = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **page, flatten=True)
        for domain in ("Page", "Log", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.kill()
        self._process.communicate()

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _LONGEST_WAIT)[0], "it hangs"
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "chromium ended, or is not installed"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self.events += [message] * ("method" in message)
        return message

    def call(self, method, **parameters):
        request = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, *, scripts=True, width=1280, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events = []
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        """This works while the page's own scripts are switched off."""
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        """Of the elements that can be seen."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")

    def click(self, selector):
        """With the mouse, so the element must be in view and not covered."""
        box = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            element.getBoundingClientRect().toJSON();
        }}""")
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
