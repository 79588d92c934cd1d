"""Transparent gateways, which filter by TLS server name and HTTP Host."""
