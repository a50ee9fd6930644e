"""Keeping the passwords in URLs out of everything that is printed, logged or stored."""

import logging
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
URL_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL", "RECOLAB_MIRROR")
SOURCES_VARIABLE = "RECOLAB_SOURCES"  # the whole URLs of data, for which configs hold masked ones
_URL = re.compile(r"[A-Za-z][\w+.-]+://")
# In these, a name with no password is only a name. Anywhere else, it may be a token.
_NAMES_A_USER = ("postgres", "mysql", "mariadb", "mssql", "oracle", "abfs", "sftp")

# A password may hold @ / ? and #, so it runs to the last @. Digits and a slash are a port.
_LOGIN = r"[^\s/:\[]{0,999}:(?!\d+[/?#])\S{0,9999}"
_TOKEN = r"[^\s/?#]{1,9999}"
# A URL that was taken for a path has lost one of its two slashes.
_USERINFO_IN_TEXT = re.compile(rf"(?:(?<=://)(?:{_LOGIN}|{_TOKEN})|(?<=:/){_LOGIN})(?=@)")
# Where the whole text is one URL, its password may also hold spaces or begin like a port.
_USERINFO_OF_URL = re.compile(r"^[\w+.:-]+://([^/:\[]*:.*|[^/?#]+)@", re.DOTALL)
_SECRET_NAME_ENDINGS = (
    "pass|password|passwd|passphrase|pwd|secret|token|jwt|key|sig|signature|auth|authorization|"
    "credentials?|odbc_connect"
)
_SECRET_PARAMETER = re.compile(
    rf"([?&;][\w.-]{{0,99}}?(?:{_SECRET_NAME_ENDINGS})=)([^&\s]+)", re.IGNORECASE
)
_given_urls: dict[str, str] = {}  # each with its masked form, the latest last


def is_url(place: object) -> bool:
    return isinstance(place, str) and bool(_URL.match(place))


def redact(text: str) -> str:
    """Mask the user, the password and the secret query parameters of each URL in a text."""
    for url in (*_given_urls, *(os.environ.get(name, "") for name in URL_VARIABLES), *_sources()):
        for pattern in _spellings(url):
            text = re.sub(pattern, MASK, text)
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", _USERINFO_IN_TEXT.sub(MASK, text))


def redact_url(url: str) -> str:
    """Mask one URL, and remember its secrets, so that `redact` finds them in any later text."""
    if (masked := _masked(url)) != url:
        _given_urls.pop(url, None)
        _given_urls[url] = masked
    return masked


def revealed(masked: str) -> str:
    """Return the URL behind a masked one, if this process was given it or the environment has it.

    All the rest of the URL must match, so credentials are never sent to another host.
    """
    known = {_masked(url): url for url in _sources()} | {m: url for url, m in _given_urls.items()}
    return known.get(masked, masked) if MASK in masked else masked


def _masked(url: str) -> str:
    userinfo = split_userinfo(url)[1]
    if userinfo and (":" in userinfo or not url.startswith(_NAMES_A_USER)):
        url = url.replace(f"{userinfo}@", f"{MASK}@", 1)
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", url)


def _sources() -> list[str]:
    return os.environ.get(SOURCES_VARIABLE, "").split()


def split_userinfo(url: str) -> tuple[str, str]:
    """Return the URL without its `user:password@`, and that `user:password`, if it has one."""
    if match := _USERINFO_OF_URL.match(url):
        return url[: match.start(1)] + url[match.end() :], match[1]
    return url, ""


def _spellings(url: str) -> Iterator[str]:
    """Yield patterns for the ways in which a library may quote this URL's secrets."""
    for _, value in _SECRET_PARAMETER.findall(url):
        if len(value) >= 8:  # a shorter one could be an ordinary word
            yield from map(re.escape, (value, unquote(value), quote(value)))
    user, _, password = split_userinfo(url)[1].partition(":")
    if not password or password == MASK:
        return
    for spelling in (password, unquote(password), quote(password), repr(password)[1:-1]):
        yield rf"(?<!\w)(?:{re.escape(user)}:)?{re.escape(spelling)}(?=@)"
    # A parser that cuts a password at one of these takes the pieces for a port, a host or a path.
    if len(pieces := re.split(r"[@/?#:\[\]\s]", password)) > 1:
        yield from (rf"(?i)(?<![^\W\d]){re.escape(p)}(?!\w)" for p in pieces if len(p) > 2)


@cache
def redact_logs() -> None:
    """From now on, mask the log records of every library, whichever handlers they reach."""
    make_record = logging.getLogRecordFactory()

    def make_redacted_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # the logging call is faulty, which its handler will report
            return record
        if (masked := redact(message)) != message:
            record.msg, record.args = masked, ()
        if record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
            if (masked := redact(trace)) != trace:
                record.exc_info, record.exc_text = None, masked
        return record

    logging.setLogRecordFactory(make_redacted_record)
