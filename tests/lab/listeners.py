"""Listening sockets served by threads, which stay in the namespace that they started in."""

import contextlib
import socket
import threading

_IP_PKTINFO = 8


def _bound(kind, address, port):
    if port is None:
        family, where = socket.AF_UNIX, str(address)
    else:
        family, _, _, _, where = socket.getaddrinfo(address, port, type=kind)[0]
    listener = socket.socket(family, kind)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    listener.bind(where)
    return listener


def wake(sock):
    """Ends any call that is blocked on `sock`, which closing it would not."""
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


class _Server:
    def __init__(self, listener, handler):
        self.port = None if listener.family == socket.AF_UNIX else listener.getsockname()[1]
        self._listener, self._handler, self._closing = listener, handler, False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._closing = True
        wake(self._listener)
        self._thread.join()
        self._listener.close()


class TcpServer(_Server):
    """`accepted` lists the peer of each connection."""

    def __init__(self, address, port, handler):
        self.accepted, self._conversations = [], []
        listener = _bound(socket.SOCK_STREAM, address, port)
        listener.listen(4096)
        super().__init__(listener, handler)

    def _serve(self):
        while not self._closing:
            with contextlib.suppress(OSError):
                connection, peer = self._listener.accept()
                self.accepted.append(peer)
                thread = threading.Thread(target=self._converse, args=[connection], daemon=True)
                self._conversations.append((connection, thread))
                thread.start()

    def _converse(self, connection):
        # A prober hangs up at any point, and that is no fault of the server's.
        with connection, contextlib.suppress(OSError, EOFError):
            self._handler(connection)

    def close(self):
        super().close()
        for connection, thread in self._conversations:
            wake(connection)
            thread.join(5)


class UdpServer(_Server):
    """`received` lists each datagram."""

    def __init__(self, address, port, handler):
        self.received = []
        listener = _bound(socket.SOCK_DGRAM, address, port)
        if listener.family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        else:
            listener.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        super().__init__(listener, handler)

    def _serve(self):
        while True:
            data, destination, _, peer = self._listener.recvmsg(65535, 256)
            if self._closing:
                return
            self.received.append(data)
            if (reply := self._handler(data)) is not None:
                # Passing the destination back makes the reply come from the address asked.
                with contextlib.suppress(OSError):
                    self._listener.sendmsg([reply], destination, 0, peer)
