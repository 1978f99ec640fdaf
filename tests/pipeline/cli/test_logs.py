import json
import os
import subprocess
import sys

NOISY = """
import logging, threading, warnings
from deftstream.pipeline.cli.terminal import log, show_error, show_logs
show_logs()
log.info("Two\\nlines, from https://me:secret@example.com")
logging.getLogger("a.library").warning("Careful")
warnings.warn("Old")
show_error("A mistake.")
(thread := threading.Thread(target=lambda: 1 / 0)).start()
thread.join()
raise OSError("https://me:" + "secret@example.com")
"""


def test_in_json_every_line_on_stderr_is_an_object():
    environment = os.environ | {"DEFTSTREAM_LOG_FORMAT": "json"}
    run = subprocess.run([sys.executable, "-c", NOISY], env=environment, capture_output=True)
    lines = list(map(json.loads, run.stderr.splitlines()))
    assert [each["level"] for each in lines] == [
        "info",
        "warning",
        "warning",
        "error",
        *["critical"] * 2,
    ]
    assert lines[0]["message"] == "Two\nlines, from https://***@example.com"
    assert "ZeroDivisionError" in lines[-2]["exception"]
    assert run.returncode == 1


def test_in_text_a_crash_shows_no_secret():
    run = subprocess.run([sys.executable, "-c", NOISY], capture_output=True, text=True)
    assert "OSError: https://***@example.com" in run.stderr
    assert "me:secret" not in run.stderr


def test_unknown_format_is_refused(cli):
    cli.setenv({"DEFTSTREAM_LOG_FORMAT": "yaml"})
    assert '"text" or "json"' in cli.refusal("status")
