"""The base class for a provider that lists instances, and models for a vendor's JSON records."""

from fabricmap.backends.clouds import RoleArn
from fabricmap.inputs.params import one_or_more, values_of
from fabricmap.plugin.listings.provider import JsonPage, ListingProvider, Page, regions_of
from fabricmap.plugin.listings.records import (
    UUID,
    Fault,
    Id,
    Name,
    Record,
    Secret,
    distinct,
    unexpected,
)
from fabricmap.plugin.placeholders import NIL_UUID, Placeholders

__all__ = [
    "NIL_UUID",
    "UUID",
    "Fault",
    "Id",
    "JsonPage",
    "ListingProvider",
    "Name",
    "Page",
    "Placeholders",
    "Record",
    "RoleArn",
    "Secret",
    "distinct",
    "one_or_more",
    "regions_of",
    "unexpected",
    "values_of",
]
