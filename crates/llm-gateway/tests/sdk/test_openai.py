"""The `openai` package: chat and Responses on every wire, and embeddings on its own."""

import json
import unittest
from typing import Any

import openai
from common import CITIES, HELLO, KEY, SEOUL, URL, VERDICT, City, Place, on_every_wire, weather
from openai.types.chat import ChatCompletionMessageParam

HI: list[ChatCompletionMessageParam] = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
]
WEATHER = openai.pydantic_function_tool(Place, name="weather")


class OpenAi(unittest.TestCase):
    def setUp(self) -> None:
        self.sent: list[object] = []
        http = openai.DefaultHttpxClient(event_hooks={"request": [self.sent.append]})
        self.client = self.enterContext(openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY, http_client=http))
        self.chat = self.client.chat.completions

    @on_every_wire
    def test_text(self, wire: str) -> None:
        answer = self.chat.create(model=f"{wire}-up", messages=HI, temperature=0.2)
        self.assertEqual(
            (answer.choices[0].message.content, answer.choices[0].finish_reason), (HELLO, "stop")
        )
        self.assertEqual(answer.usage and answer.usage.total_tokens, 20)

    @on_every_wire
    def test_stream(self, wire: str) -> None:
        with self.chat.stream(
            model=f"{wire}-up", messages=HI, stream_options={"include_usage": True}
        ) as stream:
            pieces = [event.delta for event in stream if event.type == "content.delta" and event.delta]
            usage = stream.get_final_completion().usage
        self.assertEqual(("".join(pieces), usage and usage.total_tokens), (HELLO, 20))

    @on_every_wire
    def test_tools_there_and_back(self, first: str) -> None:
        messages: list[Any] = [{"role": "user", "content": "Weather?"}]
        whole = self.chat.parse(model=f"{first}-up", messages=messages, tools=[WEATHER])
        with self.chat.stream(model=f"{first}-up", messages=messages, tools=[WEATHER]) as stream:
            streamed = stream.get_final_completion()
        for choice in (whole.choices[0], streamed.choices[0]):
            calls = {
                call.id: json.loads(call.function.arguments)["city"]
                for call in choice.message.tool_calls or []
            }
            self.assertEqual((choice.finish_reason, list(calls.values())), ("tool_calls", CITIES))
            results = [
                {"role": "tool", "tool_call_id": id, "content": weather(city)} for id, city in calls.items()
            ]
            history: list[Any] = [*messages, choice.message, *results]
            # The signer insists on its signature, and a route that never gave one rejects it.
            for then in {first, "chat"}:
                answer = self.chat.create(model=f"{then}-up", messages=history, tools=[WEATHER])
                self.assertEqual(answer.choices[0].message.content, VERDICT)

    @on_every_wire
    def test_structured_output(self, wire: str) -> None:
        answer = self.chat.parse(model=f"{wire}-up", messages=HI, response_format=City)
        self.assertEqual(answer.choices[0].message.parsed, SEOUL)
        with self.chat.stream(model=f"{wire}-up", messages=HI, response_format=City) as stream:
            self.assertEqual(stream.get_final_completion().choices[0].message.parsed, SEOUL)

    @on_every_wire
    def test_a_cut_stream_raises(self, wire: str) -> None:
        text = ""
        with self.assertRaises(openai.APIError) as raised:
            for chunk in self.chat.create(model=f"{wire}-cut", messages=HI, stream=True):
                text += chunk.choices[0].delta.content or ""
        self.assertEqual((text, raised.exception.code), ("One two ", "interrupted"))

    @on_every_wire
    def test_the_sdks_own_retries_may_outlast_an_outage(self, wire: str) -> None:
        self.sent.clear()
        with self.assertRaises(openai.InternalServerError):
            self.chat.create(model=f"{wire}-down", messages=HI)
        self.assertEqual(len(self.sent), 1 + self.client.max_retries)

    def test_what_cannot_be_translated_is_named(self) -> None:
        with self.assertRaisesRegex(openai.BadRequestError, "`n`"):
            self.chat.create(model="anthropic-up", messages=HI, n=2)

    @on_every_wire
    def test_responses(self, wire: str) -> None:
        responses = self.client.responses
        self.assertEqual(responses.create(model=f"{wire}-up", input="Hi").output_text, HELLO)
        with responses.stream(model=f"{wire}-up", input="Hi", text_format=City) as stream:
            self.assertEqual(stream.get_final_response().output_parsed, SEOUL)

    @on_every_wire
    def test_responses_tools_there_and_back(self, first: str) -> None:
        responses = self.client.responses
        tool: Any = {"type": "function", "name": "weather", "parameters": Place.model_json_schema()}
        question: list[Any] = [{"role": "user", "content": "Weather?"}]
        whole = responses.create(model=f"{first}-up", input=question, tools=[tool], store=False)
        with responses.stream(model=f"{first}-up", input=question, tools=[tool], store=False) as stream:
            streamed = stream.get_final_response()
        for turn in (whole, streamed):
            calls = {it.call_id: json.loads(it.arguments)["city"] for it in turn.output if it.type == "function_call"}
            self.assertEqual(list(calls.values()), CITIES)
            results = [
                {"type": "function_call_output", "call_id": id, "output": weather(city)} for id, city in calls.items()
            ]
            history: list[Any] = [*question, *turn.output, *results]
            for then in {first, "chat"}:
                answer = responses.create(model=f"{then}-up", input=history, tools=[tool], store=False)
                self.assertEqual(answer.output_text, VERDICT)

    @on_every_wire
    def test_responses_that_fail_raise(self, wire: str) -> None:
        responses = self.client.with_options(max_retries=0).responses
        with self.assertRaises(openai.InternalServerError):
            responses.create(model=f"{wire}-down", input="Hi")
        with self.assertRaises(openai.APIError):
            list(responses.create(model=f"{wire}-cut", input="Hi", stream=True))

    @on_every_wire
    def test_an_overflow_has_openais_code(self, wire: str) -> None:
        with self.assertRaises(openai.APIError) as raised:
            list(self.client.responses.create(model=f"{wire}-full", input="Hi", stream=True))
        self.assertEqual(raised.exception.code, "context_length_exceeded")

    def test_embeddings(self) -> None:
        self.assertEqual(
            self.client.embeddings.create(model="chat-up", input="Hi").data[0].embedding, [0.5, -1.0]
        )

    def test_models_and_keys(self) -> None:
        self.assertIn("gemini-up", [model.id for model in self.client.models.list()])
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()
