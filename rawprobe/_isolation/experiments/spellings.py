"""Other ways to write a host, which a filter may not know for the same."""

from ..._net.addresses import Address

_HIGHEST_OCTET = 255


def spellings_of_name(name: str) -> dict[str, str]:
    if name.endswith("."):
        return {"no-dot": name[:-1], "upper-case": name.upper()}
    return {"dot": f"{name}.", "upper-case": name.upper()}


def spellings_of_address(address: Address) -> dict[str, str]:
    """The likeliest first. None is used that a careless reader could take for another address."""
    if address.family != 4:
        return {}
    octets, rest = address.packed, address.value & 0xFFFFFF
    found = {
        "mapped": f"::ffff:{address.host}",
        "decimal": str(address.value),
        "hex": hex(address.value),
        "nat64": f"64:ff9b::{address.value >> 16:x}:{address.value & 0xFFFF:x}",
    }
    if any(int(f"{octet:o}") > _HIGHEST_OCTET for octet in octets):
        found["octal"] = ".".join(f"0{octet:o}" for octet in octets)
    if rest > _HIGHEST_OCTET:
        found["short"] = f"{octets[0]}.{rest}"
    return found
