"""A connection is closed once it has been idle for the timeout, and not while it is in use."""

import asyncio

import uvicorn

from betahat.api.protocol import HttpProtocol

TIMEOUT = 0.3


async def slow_app(scope, receive, send):
    await asyncio.sleep(float(scope["path"][1:]))
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


async def answers_then_the_end(waits):
    config = uvicorn.Config(slow_app, ws="none", log_config=None, access_log=False, timeout_keep_alive=TIMEOUT)
    state = uvicorn.server.ServerState()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: HttpProtocol(config, state, {}), "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        answers = []
        for together in waits:
            writer.write(b"".join(b"GET /%f HTTP/1.1\r\n\r\n" % wait for wait in together))
            answers += [await reader.readuntil(b"\r\n\r\n") for _ in together]
        rest = await asyncio.wait_for(reader.read(), 30)
        writer.close()
    return answers, rest


def test_a_connection_outlives_slow_and_pipelined_requests_and_then_ends():
    waits = [[0], [1.2 * TIMEOUT], [0], [0, 1.2 * TIMEOUT], [0], [TIMEOUT / 2]]
    answers, rest = asyncio.run(answers_then_the_end(waits))
    assert [answer[:12] for answer in answers] == [b"HTTP/1.1 204"] * 7
    assert rest == b""
