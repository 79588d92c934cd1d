#!/bin/sh
# Usage: firewall.sh NAMES_FILE
# Lets this container reach its nameservers, and port 443 at the addresses that the names have now.
set -eu

permit() {
    case $1 in *:*) family=ip6 ;; *) family=ip ;; esac
    echo "$family daddr $1 $2 accept"
}

rules=$(
    awk '$1 == "nameserver" { print $2 }' /etc/resolv.conf | while read -r address; do
        permit "$address" "meta l4proto { tcp, udp } th dport 53"
    done
    grep -o '^[^#[:space:]]*' "$1" | while read -r name; do
        found=$(getent ahosts "$name") || { echo "$0: $name does not resolve" >&2; exit 1; }
        for address in $(echo "$found" | awk '{ print $1 }' | sort -u); do
            permit "$address" "tcp dport 443"
        done
    done
)

nft -f - <<RULES
table inet allow_list
delete table inet allow_list
table inet allow_list {
    chain output {
        type filter hook output priority filter; policy drop;
        oifname "lo" accept
        ct direction reply accept
        icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
        $rules
        reject with icmpx admin-prohibited
    }
}
RULES
