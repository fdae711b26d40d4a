"""The `google-genai` package, on every wire."""

import unittest

from common import CITIES, HELLO, KEY, SEOUL, URL, VERDICT, City, on_every_wire
from common import weather as forecast
from google import genai
from google.genai import errors, types


class GoogleGenai(unittest.TestCase):
    def setUp(self) -> None:
        self.sent: list[object] = []
        options = types.HttpOptions(
            base_url=URL, client_args={"event_hooks": {"request": [self.sent.append]}}
        )
        self.models = self.enterContext(genai.Client(api_key=KEY, http_options=options)).models

    @on_every_wire
    def test_text(self, wire: str) -> None:
        answer = self.models.generate_content(model=f"{wire}-up", contents="Hi")
        self.assertEqual(
            (answer.text, answer.usage_metadata and answer.usage_metadata.total_token_count), (HELLO, 20)
        )
        chunks = self.models.generate_content_stream(model=f"{wire}-up", contents="Hi")
        self.assertEqual("".join(chunk.text or "" for chunk in chunks), HELLO)

    @on_every_wire
    def test_tools_there_and_back(self, wire: str) -> None:
        asked: list[str] = []

        def weather(city: str) -> str:
            """The weather in a city."""
            asked.append(city)
            return forecast(city)

        config = types.GenerateContentConfig(tools=[weather])
        self.assertEqual(
            self.models.generate_content(model=f"{wire}-up", contents="Weather?", config=config).text, VERDICT
        )
        chunks = self.models.generate_content_stream(model=f"{wire}-up", contents="Weather?", config=config)
        self.assertEqual("".join(chunk.text or "" for chunk in chunks), VERDICT)
        self.assertEqual(asked, CITIES * 2)

    @on_every_wire
    def test_structured_output(self, wire: str) -> None:
        config = types.GenerateContentConfig(response_mime_type="application/json", response_schema=City)
        self.assertEqual(
            self.models.generate_content(model=f"{wire}-up", contents="Hi", config=config).parsed, SEOUL
        )

    @on_every_wire
    def test_a_cut_stream_raises(self, wire: str) -> None:
        text = ""
        with self.assertRaises(errors.ServerError):
            for chunk in self.models.generate_content_stream(model=f"{wire}-cut", contents="Hi"):
                text += chunk.text or ""
        self.assertEqual(text, "One two ")

    def test_one_request_when_the_stack_has_given_up(self) -> None:
        with self.assertRaises(errors.ServerError):
            self.models.generate_content(model="gemini-down", contents="Hi")
        self.assertEqual(len(self.sent), 1)

    def test_models(self) -> None:
        self.assertIn("models/gemini-up", [model.name for model in self.models.list()])
