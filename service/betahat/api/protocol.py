"""Uvicorn's HTTP/1.1, changed to decline upgrades, give a 400 as a problem document, and set fewer timers."""

from time import monotonic

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from betahat.api.problems import NotHttp
from betahat.api.protocol_errors import error_response


class HttpProtocol(HttpToolsProtocol):
    """Java's HttpClient and `curl --http2` offer HTTP/2 in an `Upgrade` header, which a server may ignore.

    The parser takes whatever follows such headers for the new protocol, and so loses the body. We have it start
    again on the same request without the offer. Other requests pay nothing for this.
    """

    # When the last answer ended, unless something has arrived since.
    _idle_since: float | None = None

    def data_received(self, data: bytes) -> None:
        self._idle_since = None
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as offer:
                # The parser stops at a CONNECT in the same way.
                if self.scope["method"] == "CONNECT":
                    break
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            except httptools.HttpParserError:
                break
        self._refuse()

    def on_response_complete(self) -> None:
        """Uvicorn sets and cancels a timer for each request. Here one runs on, and checks the time when it is due."""
        self._idle_since = None if self.pipeline else monotonic()
        if self.timeout_keep_alive_task is None or self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def timeout_keep_alive_handler(self) -> None:
        self.timeout_keep_alive_task = None
        if self._idle_since is None:
            return
        if (left := self._idle_since + self.timeout_keep_alive - monotonic()) > 0:
            self.timeout_keep_alive_task = self.loop.call_later(left, self.timeout_keep_alive_handler)
        else:
            self.transport.close()

    def _should_upgrade(self) -> bool:
        # Uvicorn asks this only of a request with an offer. A yes keeps it from starting on the first reading.
        return True

    def _head_without_offer(self) -> bytes:
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([start, *headers, b"", b""])

    def _refuse(self) -> None:
        refusal = NotHttp("invalid_http", "The request is not HTTP/1.1, or its URL is over 64 KiB.")
        answer = error_response(refusal, path="")
        headers = [*self.server_state.default_headers, *answer.raw_headers, (b"connection", b"close")]
        head = STATUS_LINE[answer.status_code] + b"".join(b"%b: %b\r\n" % header for header in headers)
        self.transport.write(head + b"\r\n" + answer.body)
        self.transport.close()
