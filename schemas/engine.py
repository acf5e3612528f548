"""The record of a search for similar sequences."""

from pydantic import BaseModel


class Engine(BaseModel):
    name: str
    version: str
    exhaustive: bool
