"""A password in a URL is never printed, logged or stored."""

import hashlib
import io
import logging
import os
import traceback
from base64 import b64encode
from pathlib import Path
from zipfile import ZipFile

import pytest

import recolab
from commands import answering, free_ports
from planted import REPOSITORY
from recolab.errors import DownloadError, redacting_errors
from recolab.ingest.download import Archive
from recolab.redaction import redact, redact_logs, redact_url
from recolab.tracking import location
from recolab.tracking.store import Store

# Every piece of each holds "zq", which no message has of its own.
PASSWORDS = ["zq1", "zq1@zq2", "zq1/zq2", "zq1#zq2", "zq1?zq2:zq3", "zq1%40zq2", "zq1'zq2", "[zq1]"]


def without_own_paths(text):
    """A scratch folder's random name may hold "zq" too."""
    return text.replace(os.environ["RECOLAB_CACHE"], "").replace(str(REPOSITORY), "")


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("scheme", ["https://", "postgresql+psycopg://", "cache::s3://", "sftp:/"])
def test_a_password_is_masked_in_any_text(scheme, password):
    text = f"Could not open '{scheme}ann:{password}@db:5432/shop' for ann@shop."
    assert redact(text) == f"Could not open '{scheme}***@db:5432/shop' for ann@shop."


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("https://zq@host/a", "https://***@host/a"),
        ("redis://:zq@host", "redis://***@host"),
        ("s3://b/a?region=eu&X-Amz-Signature=zq", "s3://b/a?region=eu&X-Amz-Signature=***"),
        ("mysql://db/a?password=zq&api_key=zq", "mysql://db/a?password=***&api_key=***"),
    ],
)
def test_tokens_and_secret_parameters_are_masked(url, masked):
    assert redact(url) == redact_url(url) == masked


@pytest.mark.parametrize(
    "text",
    [
        "models:/shop@champion",
        "http://127.0.0.1:5000/people/ann@shop",
        "http://[::1]:5000/@ann",
        "file:///data/12:30@shop.csv",
        "https://shop/item?design=5&author=ann&keyword=hat",
        "tcp://host:8786 or ann@shop",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_a_known_password_is_masked_where_a_library_has_cut_it_up():
    assert redact_url("postgresql://ann:123/zq1 zq2@zq3@db/a") == "postgresql://***@db/a"
    assert redact('No host "zq3@db", path /zq1 zq2.') == 'No host "***@db", path /*** ***.'


def test_a_library_s_errors_and_logs_are_masked(caplog):
    def fail():
        raise ConnectionError("No answer from https://ann:" + "z" + "q@host")

    with pytest.raises(OSError, match=r"https://\*\*\*@host"), redacting_errors():
        fail()
    with pytest.raises(KeyError), redacting_errors():
        raise KeyError("as it was")
    redact_logs()
    try:
        fail()
    except ConnectionError as error:
        logging.getLogger("library").exception("It said %s", error)
    assert caplog.text.count("https://***@host") == 2


@pytest.mark.parametrize("password", [*PASSWORDS, "zq1 zq2"])
def test_an_mlflow_server_that_is_down_is_named_without_its_password(monkeypatch, password):
    # The user's name is loopback too, since some of these make a parser take it for the host.
    address = f"127.0.0.1:{free_ports(1)[0]}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{password}@{address}?token=zq4")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(recolab.RecolabError) as failure:
        Store()
    assert "zq" not in without_own_paths("".join(traceback.format_exception(failure.value)))
    assert location.comparison_link("1", ["a"]).startswith(f"http://{address}/#/compare-runs")


def test_a_mirror_gets_its_password_and_no_error_or_log_does(monkeypatch, capfd, caplog):
    with ZipFile(zipped := io.BytesIO(), "w") as members:
        members.writestr("ratings", b"1")
    archive = Archive("tiny", "", {"ratings": hashlib.sha256(b"1").hexdigest()})
    login = "Basic " + b64encode(b"ann:zq1@zq2").decode()

    def answer(request):
        is_right = (request.headers["Authorization"], request.path) == (login, "/tiny.zip?sig=zq3")
        return (200, zipped.getvalue()) if is_right else (401, b"")

    with answering(answer) as port:
        monkeypatch.setenv("RECOLAB_MIRROR", f"http://ann:zq9@127.0.0.1:{port}/?sig=zq3")
        with pytest.raises(DownloadError, match="401") as failure:
            archive.provide(Path("data"))
        assert "zq" not in without_own_paths(str(failure.value))
        monkeypatch.setenv("RECOLAB_MIRROR", f"http://ann:zq1@zq2@127.0.0.1:{port}/?sig=zq3")
        archive.provide(Path("data"))
    assert Path("data/ratings").read_bytes() == b"1"
    assert "zq" not in "".join([*capfd.readouterr(), caplog.text])
