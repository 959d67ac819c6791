"""Uvicorn's HTTP/1.1, with two changes: offers to upgrade are declined, and a 400 is a problem document."""

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from betahat.api.problems import NotHttp
from betahat.api.protocol_errors import error_response


class HttpProtocol(HttpToolsProtocol):
    """Java's HttpClient and `curl --http2` offer HTTP/2 in an `Upgrade` header, which a server may ignore.

    The parser takes whatever follows such headers for the new protocol, and so loses the body. We have it start
    again on the same request without the offer. Other requests pay nothing for this.
    """

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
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
