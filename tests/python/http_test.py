"""The dashboard in a browser, and the metrics in Prometheus's own checker."""

import base64
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from browser import Browser
from ranks import eventually

MARKUP = '<img src=x onerror="document.title=`owned`">'

# Rank 2 is late in each step, and once the file is there it stops coming.
RANK = """
import os, sys, time, numpy, muster
group = muster.join(sys.argv[2])
gradients = numpy.ones(1 << 16, "f")
while group.rank != 2 or not os.path.exists(sys.argv[1]):
    time.sleep(0.03 if group.rank == 2 else 0.01)
    group.allreduce(gradients, op="avg", name=sys.argv[2]).wait()
time.sleep(600)
"""


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(*command, **variables):
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, text=True, env={**os.environ, **variables}
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture(scope="module")
def browser():
    with contextlib.closing(Browser()) as started:
        yield started


def serve(start, *arguments, **variables):
    """Returns the server, its gRPC address and its URL."""
    server = start("muster", *arguments, "--http", "127.0.0.1:0", **variables)
    lines = []
    while not lines or "http://" not in lines[-1]:
        lines.append(server.stdout.readline())
        assert lines[-1]
    return server, re.search(r"listening on ([^,\s]+)", lines[0])[1], lines[-1].split()[-1]


def get(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def promtool(*arguments, text=None):
    result = subprocess.run(
        [os.environ["PROMTOOL"], *arguments], input=text, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_live_job_with_markup_in_its_names(start, browser, tmp_path):
    _, address, url = serve(start, "coordinator", "--listen", "127.0.0.1:0")
    browser.open(url)
    eventually(lambda: browser.texts("h1") == ["No jobs yet"])
    path = f"{tmp_path}/s"
    worker, worker_address, worker_url = serve(
        start, "worker", "--coordinator", address, "--socket", path, "--name", MARKUP
    )
    command = [sys.executable, "-c", RANK, f"{tmp_path}/stop", MARKUP]
    start("muster", "run", "-n", "4", "--job", MARKUP, "--", *command, MUSTER_WORKER=path)

    eventually(lambda: "rank 2 · late" in browser.texts(".label"))
    eventually(lambda: browser.texts(".verdict .pill") == ["HEALTHY"])
    assert browser.texts(".figure.slow b") == ["rank 2"]
    assert browser.texts("h1") == browser.texts("#lanes a") == [MARKUP]
    assert browser.texts(".entry span") == [MARKUP, MARKUP]
    assert MARKUP in browser.texts("#detail code")[0]
    ticks = browser.texts(".tick")
    eventually(lambda: browser.texts(".tick") != ticks)
    browser.screenshot("healthy")
    assert re.search(r"muster_job_straggler_rank{.*} 2\n", get(url + "metrics")[1])

    (tmp_path / "stop").touch()
    eventually(lambda: browser.texts(".blame") == ["At fault: rank 2"])
    eventually(lambda: len(browser.texts(".grid .culprit")) == 1)
    assert MARKUP in browser.texts(".verdict > p")[0]
    assert browser.texts(".label.bad") == ["rank 2 · at fault"]
    assert len(browser.texts(".grid .waiting")) == 3
    assert len(browser.texts("img")) == 1
    assert browser.evaluate("document.title") == f"⚠ {MARKUP} · Muster"
    assert browser.errors() == []
    backgrounds = []
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        browser.screenshot(f"stuck-{scheme}")
        backgrounds.append(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds[0] != backgrounds[1]

    trace = subprocess.check_output(["muster", "trace", MARKUP, "--coordinator", address])
    slices = [event for event in json.loads(trace)["traceEvents"] if event["ph"] == "X"]
    ends = {}
    for each in slices:
        # Perfetto drops a slice that sticks out of the one that it starts in.
        open_ends = [end for end in ends.get(each["tid"], []) if end > each["ts"]]
        ends[each["tid"]] = [*open_ends, each["ts"] + each["dur"]]
        assert ends[each["tid"]] == sorted(ends[each["tid"]], reverse=True)
    assert sorted(each["pid"] for each in slices if each["name"] == "allreduce (pending)") == [
        1,
        2,
        4,
    ]

    def rpc(method, **request):
        body = json.dumps({"job": "other", "member_id": "m", **request})
        method = f"muster.v1.Collectives/{method}"
        subprocess.check_output(
            [os.environ["GRPCURL"], "-plaintext", "-d", body, worker_address, method]
        )

    rpc("Join", group="one", size=1)
    context = {"labels": {MARKUP: MARKUP}, "call_site": MARKUP}
    rpc("Submit", call={"operator": "barrier", "context": context})
    eventually(lambda: len(browser.texts("a.entry")) == 2)
    browser.evaluate("document.querySelector('a.entry[aria-current=false]').click()")
    eventually(lambda: browser.texts("#detail code")[1:] == [MARKUP, f"{MARKUP}={MARKUP}"])
    assert len(browser.texts("img")) == 1

    eventually(lambda: "muster_stuck_jobs 1\n" in get(url + "metrics")[1])
    texts = [get(url + "metrics")[1], get(worker_url)[1]]
    assert 'muster_worker_works_total{operator="allreduce"}' in texts[1]
    for text in texts:
        promtool("check", "metrics", text=text)
    with open("deploy/alerts.yml") as rules:
        for name in re.findall(r"expr: .*?(muster_\w+)", rules.read()):
            assert f"# TYPE {name} " in "".join(texts) or name.startswith("muster_etcd_")
    worker.kill()
    eventually(lambda: "muster_lost_workers_total 1\n" in get(url + "metrics")[1])
    browser.open("about:blank")


def test_thousand_ranks_fit_on_the_screen(start, browser):
    coordinator, address, url = serve(
        start, "coordinator", "--listen", "127.0.0.1:0", "--lease", "5m"
    )
    assert start("tests/fleet/stuck", address, "1000", "125", "60", "612").stdout.readline()
    browser.open(url)
    eventually(lambda: "rank 612 · at fault" in browser.texts(".label"))
    assert len(browser.texts(".label")) < 40
    assert len(browser.texts(".fleet .dot")) == 125
    assert browser.evaluate("document.getElementById('timeline').offsetHeight") < 700
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        browser.screenshot(f"thousand-{scheme}")
    coordinator.kill()
    eventually(lambda: "does not answer" in browser.texts("#trouble")[0])
    browser.open("about:blank")


def test_token_guards_all_but_health(start, tmp_path):
    flags = ["--listen", "127.0.0.1:0", "--socket", f"{tmp_path}/s"]
    server, _, url = serve(start, "up", *flags, MUSTER_TOKEN="se:cret")
    basic = "Basic " + base64.b64encode(b"anyone:se:cret").decode()
    for path in ("", "app.js", "metrics", "api/overview", "api/job?job=a", "api/why?job=a"):
        assert get(url + path)[0] == get(url + path, Authorization="Bearer wrong")[0] == 401
        expected = 404 if "?" in path else 200
        assert get(url + path, Authorization=basic)[0] == expected
        assert get(url + path, Authorization="Bearer se:cret")[0] == expected
    assert get(url + "healthz") == (200, "ok\n")
    assert get(url + "api/job?job=%ff", Authorization=basic)[0] == 400
    assert get(url + "api/job?job=a&rank=x", Authorization=basic)[0] == 400
    promtool("check", "metrics", text=(metrics := get(url + "metrics", Authorization=basic)[1]))
    assert "muster_worker_attached" in metrics and "muster_jobs" in metrics
    assert get(url + "nothing")[0] == 404

    taken = url.removeprefix("http://").rstrip("/")
    for address, words in ((taken, "Address already in use"), ("0.0.0.0:0", "MUSTER_TOKEN")):
        command = [
            "muster",
            "coordinator",
            "--in-memory",
            "--listen",
            "127.0.0.1:0",
            "--http",
            address,
        ]
        assert words in subprocess.run(command, capture_output=True, text=True).stderr
    with socket.create_connection(("127.0.0.1", int(taken.split(":")[1]))):
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0


def test_alert_rules():
    promtool("check", "rules", "deploy/alerts.yml")
    promtool("test", "rules", "tests/python/alert_cases.yml")
