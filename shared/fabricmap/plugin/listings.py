"""For a provider that lists instances, and for reading any vendor's records."""

from fabricmap.providers.listings import JsonPage, ListingProvider, Page, regions_of
from fabricmap.providers.placeholders import NIL_UUID, Placeholders
from fabricmap.providers.records import UUID, Fault, Id, Name, Record, Secret, distinct, unexpected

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
    "Secret",
    "distinct",
    "regions_of",
    "unexpected",
]
