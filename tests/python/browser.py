"""Headless Chromium, through its driver's HTTP protocol."""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.request

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1440,1040",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    def __init__(self):
        # Its sockets go there, and need a short path.
        self._home = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        self._driver = subprocess.Popen(
            ["chromedriver", "--port=0"],
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "HOME": self._home.name, "TMPDIR": self._home.name},
        )
        ports = (re.search(r"successfully on port (\d+)", line) for line in self._driver.stdout)
        self._url = f"http://127.0.0.1:{next(filter(None, ports))[1]}/session"
        capabilities = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": FLAGS},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }
        self._url += "/" + self._call("", capabilities={"alwaysMatch": capabilities})["sessionId"]

    def _call(self, path, method="POST", **body):
        data = json.dumps(body).encode() if method == "POST" else None
        request = urllib.request.Request(self._url + path, data, method=method)
        with urllib.request.urlopen(request) as response:
            return json.load(response)["value"]

    def close(self):
        self._call("", "DELETE")
        self._driver.terminate()
        self._driver.communicate()
        self._home.cleanup()

    def open(self, url):
        self._call("/url", url=url)

    def evaluate(self, expression, *arguments):
        return self._call("/execute/sync", script="return " + expression, args=arguments)

    def texts(self, selector):
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def errors(self):
        return [entry["message"] for entry in self._call("/se/log", type="browser")]

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._call(
            "/goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params={"features": features}
        )

    def screenshot(self, name):
        """Among the test's outputs."""
        with open(f"{os.environ['TEST_UNDECLARED_OUTPUTS_DIR']}/{name}.png", "wb") as file:
            file.write(base64.b64decode(self._call("/screenshot", "GET")))
