"""HTTP with time-outs and bounded retries, where a reply counts only once it has been read."""

import re
import threading
from collections.abc import Callable, Container, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, TypeVar

import requests
import tenacity
import urllib3

from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.schemas.params import Servers

MAX_REPLY_BYTES = 128 << 20
MAX_WAIT = 600
_BUSY = (408, 429, 500, 502, 503, 504)
_PAGE = re.compile(rb"\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_ERROR_SENTENCE = re.compile(rb"Error encountered when \w+ data")

T = TypeVar("T")


class Unavailable(GrimmError):
    """A failure that another try may not meet."""

    status: int | None = None
    retry_after = 0


class Refused(GrimmError):
    """The server answered that the request itself is wrong."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client(requests.Session):
    """Once `stopped` is set, a client in another thread gives up at its next pause."""

    def __init__(self, servers: Servers, stopped: threading.Event | None = None) -> None:
        super().__init__()
        self.servers = servers
        self._stopped = stopped or threading.Event()
        self.headers["User-Agent"] = f"grimm/{version('grimm-bench')}"

    def pause(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise CancelledError

    def retrying(
        self,
        attempt: Callable[[], T],
        worth_repeating: Callable[[Unavailable, int], bool] = lambda error, failures: True,
    ) -> T:
        """Repeat `attempt` while it finds the server unavailable, up to `servers.retries` times."""
        backoff = tenacity.wait_exponential(self.servers.backoff, max=MAX_WAIT)

        def retry(state: Any) -> bool:
            error = state.outcome.exception()
            return isinstance(error, Unavailable) and worth_repeating(error, state.attempt_number)

        def wait(state: Any) -> float:
            error = state.outcome.exception()
            return max(backoff(state), min(error.retry_after, MAX_WAIT))

        def announce(state: Any) -> None:
            log.info(f"{state.outcome.exception()}; trying again in {state.upcoming_sleep:g} s")

        return tenacity.Retrying(
            retry=retry,
            stop=tenacity.stop_after_attempt(1 + self.servers.retries),
            wait=wait,
            sleep=self.pause,
            before_sleep=announce,
            reraise=True,
        )(attempt)

    @contextmanager
    def reply(
        self, url: str, method: str = "GET", accept: Container[int] = (), **options: Any
    ) -> Iterator[requests.Response]:
        """One request's reply with its body still to read. `accept` lists harmless statuses."""
        timeout = self.servers.timeout
        try:
            with self.request(method, url, stream=True, timeout=timeout, **options) as reply:
                if reply.status_code not in accept:
                    _check_status(reply)
                yield reply
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(f"{short(url)}: {_cause(error, timeout)}") from None

    def read(self, url: str, parse: Callable[[bytes], T], **options: Any) -> T:
        """The parsed body of a small reply. `parse` raises Unavailable to ask again."""

        def attempt() -> T:
            with self.reply(url, **options) as reply:
                return parse(body(reply))

        return self.retrying(attempt)


def body(reply: requests.Response) -> bytes:
    """The content, unless it is an error sent as a success."""
    content = bytearray()
    for chunk in reply.iter_content(1 << 16):
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise GrimmError(
                f"{short(reply.url)}: the reply is past the limit of {MAX_REPLY_BYTES >> 20} MB"
            )
    if _PAGE.match(content):
        raise web_page(reply)
    if _ERROR_SENTENCE.search(content[-500:]):
        raise Unavailable(f"{short(reply.url)}: the reply broke off with an error message")
    return bytes(content)


def web_page(reply: requests.Response) -> Unavailable:
    return Unavailable(f"{short(reply.url)}: got a web page instead of data")


def short(url: str) -> str:
    """A URL without most of its list of ids."""
    return re.sub(r",.*", ",...", url)


def _check_status(reply: requests.Response) -> None:
    if reply.ok:
        return
    message = f"{short(reply.url)}: HTTP {reply.status_code} {reply.reason}"
    if "json" in reply.headers.get("Content-Type", ""):
        message += " " + " ".join(next(reply.iter_content(300), b"").decode("latin-1").split())
    if reply.status_code not in _BUSY:
        raise Refused(message, reply.status_code)
    error = Unavailable(message)
    error.status = reply.status_code
    if re.fullmatch(r"[0-9]{1,9}", seconds := reply.headers.get("Retry-After", "")):
        error.retry_after = int(seconds)
    raise error


def _cause(error: BaseException, timeout: float) -> str:
    """The innermost cause, since the outer ones repeat the URL among object addresses."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, TimeoutError):
        return f"no answer for {timeout:g} s"
    return f"the connection failed ({getattr(error, 'strerror', None) or error})"
