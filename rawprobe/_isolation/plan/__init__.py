"""From rules to exactly the addresses, names and ports that will be probed."""
