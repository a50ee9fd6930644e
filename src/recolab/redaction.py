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
_given_urls: set[str] = set()


def redact(text: str) -> str:
    """Mask the user, the password and the secret query parameters of each URL in a text."""
    for url in (*_given_urls, *(os.environ.get(name, "") for name in URL_VARIABLES)):
        for pattern in _spellings(url):
            text = re.sub(pattern, MASK, text)
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", _USERINFO_IN_TEXT.sub(MASK, text))


def redact_url(url: str) -> str:
    """Mask one URL, and remember its secrets, so that `redact` finds them in any later text."""
    userinfo = split_userinfo(url)[1]
    masked = url.replace(f"{userinfo}@", f"{MASK}@", 1) if userinfo else url
    masked = _SECRET_PARAMETER.sub(rf"\1{MASK}", masked)
    if masked != url:
        _given_urls.add(url)
    return masked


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
