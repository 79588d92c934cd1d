"""The named sets of ports, `common` and `all`."""

from .._intervals import Intervals
from .._targets.ports import port_ranges
from .._targets.tokenize import split_words

ALL_PORTS = Intervals([(1, 65535)])
# What firewalls are often opened for, and what tunnels and services often listen on.
COMMON_PORTS = {
    "tcp": Intervals.of(
        [
            *(21, 22, 23, 25, 53, 80, 88, 110, 111, 135, 139, 143, 179, 389, 443, 445, 465, 587),
            *(636, 853, 873, 993, 995, 1080, 1194, 1433, 1521, 1883, 2049, 2222, 2375, 2376),
            *(2379, 3000, 3128, 3306, 3389, 4443, 5000, 5222, 5432, 5672, 5900, 6379, 6443, 8000),
            *(8008, 8080, 8081, 8443, 8888, 9000, 9090, 9092, 9200, 9418, 10250, 11211, 27017),
        ]
    ),
    "udp": Intervals.of(
        [53, 67, 69, 123, 161, 443, 500, 514, 853, 1194, 3478, 4500, 4789, 5353, 8472, 41641, 51820]
    ),
}


def usual_port(ports: Intervals) -> int:
    return next((port for port in (443, 80) if port in ports), ports.ranges[0][0])


def ports_of(given: object, protocol: str) -> Intervals:
    """Numbers, ranges and the names of sets, alone or in a list."""
    named, ranges = {"all": ALL_PORTS, "common": COMMON_PORTS[protocol]}, list[tuple[int, int]]()
    for item in given if isinstance(given, list) else [given]:
        words = split_words(item.lower()) if isinstance(item, str) else []
        if named.keys().isdisjoint(words):
            ranges += port_ranges(item)
        else:
            for word in words:
                ranges += named[word].ranges if word in named else port_ranges(word)
    return Intervals(ranges)
