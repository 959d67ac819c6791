"""Wake-ups between a server's API workers and its supervisor.

The database holds the truth, and both sides poll it, which is how other hosts learn of a change. The notifier
only saves the wait: to ring is to send the supervisor a job's id and a socket on which to answer.
"""

import socket
from contextlib import suppress

POLL_SECONDS = 0.25


class JobNotifier:
    """Can be passed to a process as it is spawned."""

    def __init__(self) -> None:
        self._sender, self._receiver = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._sender.setblocking(False)

    def fileno(self) -> int:
        """Readable when the notifier has rung."""
        return self._receiver.fileno()

    def ring(self, job_id: str) -> socket.socket:
        """Wake the supervisor. The socket that this returns becomes readable when the job ends here."""
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs, suppress(OSError):
            socket.send_fds(self._sender, [job_id.encode()], [theirs.fileno()])
        return ours

    def hear(self) -> tuple[str, list[socket.socket]]:
        """The job that was rung for, and the socket to answer on (none if descriptors have run out)."""
        message, descriptors, _, _ = socket.recv_fds(self._receiver, 64, 1)
        return message.decode(), [socket.socket(fileno=descriptor) for descriptor in descriptors]

    def close(self) -> None:
        self._sender.close()
        self._receiver.close()
