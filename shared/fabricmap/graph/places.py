"""A node's place in words, for plans and differences."""


def describe_place(switches: list[str], domain: str | None, subdomain: str | None) -> str:
    """`leaf1 < spine1, domain nvl1`"""
    parts = (
        " < ".join(switches),
        domain and f"domain {domain}",
        subdomain and f"sub-domain {subdomain}",
    )
    return ", ".join(filter(None, parts))
