"""What the SDK tests share. `main.rs` starts the gateway and scripts its providers."""

import functools
import os
import unittest
from collections.abc import Callable
from typing import TypeVar

import pydantic

URL = os.environ["GATEWAY_URL"]
KEY = "client-key"
WIRES = ("chat", "responses", "anthropic", "gemini")

HELLO = "Hello from 서울."
CITIES = ["서울", "Busan"]
VERDICT = "Both are mild."


class Place(pydantic.BaseModel):
    """The arguments of the tool `weather`."""

    city: str


class City(pydantic.BaseModel):
    """A structured answer."""

    name: str
    people: int


SEOUL = City(name="서울", people=9)

Case = TypeVar("Case", bound=unittest.TestCase)


def weather(city: object) -> str:
    return f"mild in {city}"


def on_every_wire(test: Callable[[Case, str], None]) -> Callable[[Case], None]:
    """Runs a test once for each wire that a route can speak."""

    @functools.wraps(test)
    def run(case: Case) -> None:
        for wire in WIRES:
            with case.subTest(wire=wire):
                test(case, wire)

    return run
