"""Real nginx and haproxy as transparent gateways, which filter by TLS server name and HTTP Host.

Each takes what the host would forward from `eth0` to ports 443 and 80, over IPv4.
"""

from . import programs

TLS_PORT, HTTP_PORT = 15443, 15080


def redirect(host, http_port=HTTP_PORT):
    host.chain(
        "prerouting",
        f"iifname eth0 meta nfproto ipv4 tcp dport 443 redirect to :{TLS_PORT}",
        f"iifname eth0 meta nfproto ipv4 tcp dport 80 redirect to :{http_port}",
        kind="nat",
    )


def nginx(host, directory, names, *, nameserver):
    """Dials by name. `names` are keys of a `map`, such as "a.example", "*.a.example" or "~a";
    "default" relays every name."""
    keys = "hostnames; " + " ".join(f'"{name}" $offered;' for name in names)
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = directory / "nginx.conf"
    config.write_text(f"""
        load_module {programs.ROOT}/usr/lib/nginx/modules/ngx_stream_module.so;
        daemon off;
        master_process off;
        user root;
        pid {directory}/nginx.pid;
        events {{ worker_connections 1024; }}
        stream {{
            resolver {nameserver} ipv6=off;
            map $ssl_preread_server_name $listed {{
                {keys.replace("$offered", "$ssl_preread_server_name")}
            }}
            server {{ listen {TLS_PORT}; ssl_preread on; proxy_pass $listed:443; }}
        }}
        http {{
            access_log off;
            {" ".join(f"{kind}_temp_path {directory};" for kind in temporary)}
            resolver {nameserver} ipv6=off;
            map $host $listed {{ {keys.replace("$offered", "$host")} }}
            server {{
                listen {HTTP_PORT};
                if ($listed = "") {{ return 403; }}
                location / {{ proxy_pass http://$listed; }}
            }}
        }}
    """)
    redirect(host)
    return programs.start(host, directory, "nginx", "-e", "stderr", "-c", config, tcp=TLS_PORT)


def haproxy(host, directory, names, *, nameserver=None, match="str", relays_other_bytes=False):
    """Dials by name if it has a `nameserver`, and otherwise the address that the client dialled.

    `match` is how it compares `names`: "str", or a sloppy "end", "beg" or "sub".
    `relays_other_bytes` has it judge only TLS on port 443, and pass the rest on.
    """
    patterns = directory / "haproxy.names"
    patterns.write_text("".join(f"{name}\n" for name in names))
    listed = f"-m {match} -i -f {patterns}"

    def by_name(stage, refusal, name):
        return f"""
            {stage} do-resolve(txn.address,names,ipv4) {name}
            {stage} {refusal} unless {{ var(txn.address) -m found }}
            {stage} set-dst var(txn.address)
        """ * bool(nameserver)

    unless_tls = "tcp-request content accept if { req.len gt 0 } !{ req.payload(0,1) -m bin 16 }"
    config = directory / "haproxy.cfg"
    config.write_text(f"""
        global
            maxconn 400
            nbthread 1
        defaults
            timeout connect 5s
            timeout client 30s
            timeout server 30s
        resolvers names
            nameserver only {nameserver or "127.0.0.1"}:53
        listen http
            mode http
            bind :{HTTP_PORT}
            http-request deny unless {{ req.hdr(host),field(1,:) {listed} }}
            {by_name("http-request", "deny deny_status 503", "req.hdr(host),field(1,:)")}
            server origin 0.0.0.0:80
        listen tls
            mode tcp
            bind :{TLS_PORT}
            tcp-request inspect-delay 5s
            {unless_tls * relays_other_bytes}
            tcp-request content reject unless {{ req.ssl_sni {listed} }}
            {by_name("tcp-request content", "reject", "req.ssl_sni")}
            server origin 0.0.0.0:443
    \n""")
    redirect(host)
    return programs.start(host, directory, "haproxy", "-db", "-f", config, tcp=TLS_PORT)
