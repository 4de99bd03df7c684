"""Real Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess
from itertools import count

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # which does not start as root, nor in most containers
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
)


class Browser:
    def __init__(self, program, profile):
        # Chromium takes commands on descriptor 3 and answers on 4.
        redirected = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        command = ["sh", "-c", redirected, "sh", program, *FLAGS, f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._message_ids, self._buffer, self._session, self.events = count(1), b"", {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        message_id = next(self._message_ids)
        message = {"id": message_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != message_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._buffer:
            chunk = os.read(self._process.stdout.fileno(), 2**20)
            assert chunk, "Chromium has ended"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def open(self, file, width=1280, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.send("Page.navigate", url=file.as_uri())
        while not self.get_events("Page.loadEventFired"):
            self._receive()
        self.wait_until_idle()

    def get_events(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        options = {"returnByValue": True, "awaitPromise": True}
        reply = self.send("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_until_idle(self):
        self.evaluate("""(async () => {
            const deadline = Date.now() + 60000;
            do {
                await new Promise(requestAnimationFrame);
                if (Date.now() > deadline) throw Error("the images were never drawn");
            } while (document.querySelector("#panels").ariaBusy !== "false");
        })()""")

    def get_center(self, selector):
        return self.evaluate(f"""(() => {{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()""")

    def send_mouse_event(self, kind, x, y, **details):
        self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, **details)
        self.wait_until_idle()

    def click(self, selector, clicks=1):
        x, y = self.get_center(selector)
        for kind in ("mousePressed", "mouseReleased"):
            self.send_mouse_event(kind, x, y, button="left", clickCount=clicks)

    def close(self):
        self._process.communicate(b'{"id": 0, "method": "Browser.close"}\0', timeout=60)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        pytest.skip("no Chromium on PATH")
    chromium = Browser(program, tmp_path_factory.mktemp("profile"))
    yield chromium
    chromium.close()
