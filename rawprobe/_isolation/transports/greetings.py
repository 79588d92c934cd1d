"""Openings for services that wait for the client, and hang up on HTTP and TLS as a middlebox does.

Each is the first message of its protocol. None logs in or changes anything.
"""

_POSTGRESQL_SSL_REQUEST = bytes.fromhex("00000008 04d2162f")
_MONGODB_HELLO = (
    bytes.fromhex("34000000 01000000 00000000 dd070000 00000000 00")  # OP_MSG, with one body
    + b"\x1f\0\0\0\x10hello\0\x01\0\0\0\x02$db\0\x06\0\0\0admin\0\0"
)

GREETINGS = {
    389: bytes.fromhex("300c 020101 6007 020103 0400 8000"),  # LDAP: an anonymous bind
    1080: b"\x05\x01\x00",  # SOCKS5: the offer of methods
    1883: b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x0a\x00\x00",  # MQTT: CONNECT, with no name
    2181: b"srvr",  # ZooKeeper
    3389: bytes.fromhex("03000013 0ee00000000000 0100080003000000"),  # RDP: a connection request
    5432: _POSTGRESQL_SSL_REQUEST,
    5672: b"AMQP\x00\x00\x09\x01",
    6379: b"*1\r\n$4\r\nPING\r\n",  # Redis
    6432: _POSTGRESQL_SSL_REQUEST,  # PgBouncer
    9042: bytes.fromhex("04 00 0000 05 00000000"),  # Cassandra: OPTIONS
    9092: bytes.fromhex("0000000a 0012 0000 00000001 ffff"),  # Kafka: ApiVersions
    11211: b"version\r\n",  # memcached
    27017: _MONGODB_HELLO,
}
