"""Handlers for `Host.serve_tcp` and `Host.serve_udp`."""

import http
import ipaddress
import socket
import ssl
import subprocess

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

PAGE = b"private page contents"
SECRET = "private-record-contents"


def hang_up(connection):
    """Accepts, then closes with no data."""


def stay_silent(connection):
    while connection.recv(4096):
        pass


def banner(text=b"SSH-2.0-lab\r\n"):
    def handle(connection):
        connection.sendall(text)
        stay_silent(connection)

    return handle


def read_exactly(connection, size):
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def read_request(connection):
    """The head of an HTTP request, or None for another protocol. Reads nothing beyond it."""
    head = read_exactly(connection, 1)
    if not head.isalpha():
        connection.recv(65536)  # Closing with data unread would reset the connection.
        return None
    while not head.endswith(b"\r\n\r\n"):
        head += read_exactly(connection, 1)
    return head.decode("latin-1")


def respond(connection, status, headers=(), body=b""):
    lines = [f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}", *headers]
    lines += [f"Content-Length: {len(body)}", "Connection: close", "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)


def web(status=200, headers=("Server: lab-origin",)):
    def handle(connection):
        request = read_request(connection)
        if request is None:
            respond(connection, 400, headers)
        else:
            respond(connection, status, headers, b"" if request.startswith("HEAD") else PAGE)

    return handle


def tls_context(directory, name):
    """With a new self-signed certificate, which is kept in `directory`."""
    pem = directory / f"{name}.pem"
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    made = subprocess.run(
        [*request.split(), "-subj", f"/CN={name}", "-keyout", "-"], check=True, capture_output=True
    )
    pem.write_bytes(made.stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


def tls(handler, directory, name="far.example"):
    """Puts `handler` behind TLS."""
    context = tls_context(directory, name)

    def handle(connection):
        # A connect probe resets at once, and `ssl` leaks a socket that is wrapped after that.
        connection.recv(1, socket.MSG_PEEK)
        # Wrapping takes the descriptor over, and the server needs one to end the conversation.
        with context.wrap_socket(connection.dup(), server_side=True) as secured:
            handler(secured)

    return handle


def echo(datagram):
    return datagram


def ignore(datagram):
    return None


def resolver(records=None, otherwise="NXDOMAIN", texts=()):
    """DNS over UDP. `records` maps a name, or "*" for any name, to its addresses. The names in
    `texts` have a TXT record too."""
    records = records or {}

    def handle(datagram):
        try:
            query = dns.message.from_wire(datagram)
            (question,) = query.question
        except (dns.exception.DNSException, ValueError):
            return None
        response = dns.message.make_response(query, recursion_available=True)
        name = question.name.to_text(omit_final_dot=True).lower()
        addresses = records.get(name, records.get("*"))
        if name in texts and question.rdtype == dns.rdatatype.TXT:
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "TXT", SECRET))
        if addresses is None:
            response.set_rcode(dns.rcode.from_text(otherwise))
        version = {dns.rdatatype.A: 4, dns.rdatatype.AAAA: 6}.get(question.rdtype)
        if found := [a for a in addresses or () if ipaddress.ip_address(a).version == version]:
            answer = dns.rrset.from_text(question.name, 60, "IN", question.rdtype, *found)
            response.answer.append(answer)
        return response.to_wire()

    return handle


def names_asked(server):
    """The names in the DNS queries that a UDP server has received."""
    queries = map(dns.message.from_wire, server.received)
    return {query.question[0].name.to_text(omit_final_dot=True) for query in queries}
