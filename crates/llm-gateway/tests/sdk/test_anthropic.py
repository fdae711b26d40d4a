"""The `anthropic` package, on every wire."""

import unittest
from typing import Any

import anthropic
from anthropic.types import Message, MessageParam, ToolParam
from common import CITIES, HELLO, KEY, SEOUL, URL, VERDICT, City, Place, on_every_wire, weather

HI: list[MessageParam] = [{"role": "user", "content": "Hi"}]
WEATHER: ToolParam = {"name": "weather", "input_schema": Place.model_json_schema()}


def text_of(message: Message) -> str:
    return "".join(block.text for block in message.content if block.type == "text")


class Anthropic(unittest.TestCase):
    def setUp(self) -> None:
        self.sent: list[object] = []
        http = anthropic.DefaultHttpxClient(event_hooks={"request": [self.sent.append]})
        self.client = self.enterContext(anthropic.Anthropic(base_url=URL, api_key=KEY, http_client=http))
        self.messages = self.client.messages

    @on_every_wire
    def test_text(self, wire: str) -> None:
        whole = self.messages.create(model=f"{wire}-up", max_tokens=50, system="Be brief.", messages=HI)
        with self.messages.stream(model=f"{wire}-up", max_tokens=50, messages=HI) as stream:
            self.assertEqual("".join(stream.text_stream), HELLO)
            streamed = stream.get_final_message()
        for answer in (whole, streamed):
            self.assertEqual((text_of(answer), answer.stop_reason), (HELLO, "end_turn"))
            self.assertEqual((answer.usage.input_tokens, answer.usage.output_tokens), (12, 8))

    @on_every_wire
    def test_tools_there_and_back(self, first: str) -> None:
        messages: list[Any] = [{"role": "user", "content": "Weather?"}]
        whole = self.messages.create(model=f"{first}-up", max_tokens=50, messages=messages, tools=[WEATHER])
        with self.messages.stream(
            model=f"{first}-up", max_tokens=50, messages=messages, tools=[WEATHER]
        ) as stream:
            streamed = stream.get_final_message()
        for turn in (whole, streamed):
            calls = {block.id: block.input["city"] for block in turn.content if block.type == "tool_use"}
            self.assertEqual((turn.stop_reason, list(calls.values())), ("tool_use", CITIES))
            results = [
                {"type": "tool_result", "tool_use_id": id, "content": weather(city)}
                for id, city in calls.items()
            ]
            history: list[Any] = [
                *messages,
                {"role": "assistant", "content": turn.content},
                {"role": "user", "content": results},
            ]
            # The signer insists on its signature, and a route that never gave one rejects it.
            for then in {first, "chat"}:
                answer = self.messages.create(
                    model=f"{then}-up", max_tokens=50, messages=history, tools=[WEATHER]
                )
                self.assertEqual(text_of(answer), VERDICT)

    @on_every_wire
    def test_structured_output(self, wire: str) -> None:
        answer = self.messages.parse(model=f"{wire}-up", max_tokens=50, messages=HI, output_format=City)
        self.assertEqual(answer.parsed_output, SEOUL)
        with self.messages.stream(
            model=f"{wire}-up", max_tokens=50, messages=HI, output_format=City
        ) as stream:
            self.assertEqual(stream.get_final_message().parsed_output, SEOUL)

    @on_every_wire
    def test_a_cut_stream_raises(self, wire: str) -> None:
        text = ""
        with self.assertRaisesRegex(anthropic.APIError, "interrupted"):
            with self.messages.stream(model=f"{wire}-cut", max_tokens=50, messages=HI) as stream:
                for piece in stream.text_stream:
                    text += piece
        self.assertEqual(text, "One two ")

    @on_every_wire
    def test_the_sdks_own_retries_may_outlast_an_outage(self, wire: str) -> None:
        self.sent.clear()
        with self.assertRaisesRegex(anthropic.APIStatusError, "overloaded_error"):
            self.messages.create(model=f"{wire}-down", max_tokens=50, messages=HI)
        self.assertEqual(len(self.sent), 1 + self.client.max_retries)

    def test_models_and_keys(self) -> None:
        self.assertIn("gemini-up", [model.id for model in self.client.models.list()])
        with self.assertRaises(anthropic.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()
