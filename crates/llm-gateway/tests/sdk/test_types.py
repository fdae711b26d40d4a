"""Translated requests, answers and events, checked against the SDKs' own types in every direction."""

import json
import unittest
import urllib.request
from collections.abc import Iterator
from typing import Any

from anthropic import types as anthropic
from anthropic.types.message_create_params import MessageCreateParamsBase
from common import CITIES, KEY, URL, WIRES, City, Place
from google.genai import types as gemini
from openai.types import chat, responses
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import BaseModel, TypeAdapter

Json = dict[str, Any]

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE_URL = f"data:image/png;base64,{PIXEL}"
PLACE = Place.model_json_schema()
CITY = City.model_json_schema() | {"additionalProperties": False}
OSLO = {"city": "Oslo"}

# The same conversation on each wire: a system prompt, an image, a tool turn, and a question that draws two calls.
REQUESTS: dict[str, Json] = {
    "chat": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {
                "role": "user",
                "content": [{"type": "text", "text": "Here?"}, {"type": "image_url", "image_url": {"url": IMAGE_URL}}],
            },
            {
                "role": "assistant",
                "content": "Looking.",
                "tool_calls": [
                    {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": json.dumps(OSLO)}}
                ],
            },
            {"role": "tool", "tool_call_id": "c1", "content": "cold"},
            {"role": "user", "content": "Weather?"},
        ],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": PLACE}}],
        "max_completion_tokens": 4000,
        "reasoning_effort": "low",
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [{"type": "input_text", "text": "Here?"}, {"type": "input_image", "image_url": IMAGE_URL}],
            },
            {"role": "assistant", "content": "Looking."},
            {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": json.dumps(OSLO)},
            {"type": "function_call_output", "call_id": "c1", "output": "cold"},
            {"role": "user", "content": "Weather?"},
        ],
        "tools": [{"type": "function", "name": "weather", "parameters": PLACE}],
        "max_output_tokens": 4000,
        "reasoning": {"effort": "low"},
        "store": False,
    },
    "anthropic": {
        "system": "Be brief.",
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Here?"},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "c1", "name": "weather", "input": OSLO},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "c1", "content": "cold"},
                    {"type": "text", "text": "Weather?"},
                ],
            },
        ],
        "tools": [{"name": "weather", "input_schema": PLACE}],
        "max_tokens": 4000,
        "thinking": {"type": "enabled", "budget_tokens": 2000},
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Here?"}, {"inlineData": {"mimeType": "image/png", "data": PIXEL}}]},
            {"role": "model", "parts": [{"text": "Looking."}, {"functionCall": {"name": "weather", "args": OSLO}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"output": "cold"}}}]},
            {"role": "user", "parts": [{"text": "Weather?"}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "weather", "parametersJsonSchema": PLACE}]}],
        "generationConfig": {"maxOutputTokens": 4000, "thinkingConfig": {"includeThoughts": True}},
    },
}

# What each wire adds to a request to demand a schema.
SCHEMAS: dict[str, Json] = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "city", "schema": CITY}}},
    "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": CITY}}},
    "gemini": {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": CITY}},
}

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}


class GeminiRequest(BaseModel, extra="forbid"):
    """The body of `generateContent`, for which the SDK has the parts but no type of its own."""

    contents: list[gemini.Content]
    systemInstruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    toolConfig: gemini.ToolConfig | None = None
    generationConfig: gemini.GenerationConfig | None = None


REQUEST_TYPES: dict[str, TypeAdapter[Any]] = {
    "chat": TypeAdapter(CompletionCreateParamsBase),
    "responses": TypeAdapter(ResponseCreateParamsBase),
    "anthropic": TypeAdapter(MessageCreateParamsBase),
}
ANSWER_TYPES: dict[str, TypeAdapter[Any]] = {
    "chat": TypeAdapter(chat.ChatCompletion),
    "responses": TypeAdapter(responses.Response),
    "anthropic": TypeAdapter(anthropic.Message),
    "gemini": TypeAdapter(gemini.GenerateContentResponse),
}
EVENT_TYPES: dict[str, TypeAdapter[Any]] = {
    "chat": TypeAdapter(chat.ChatCompletionChunk),
    "responses": TypeAdapter(responses.ResponseStreamEvent),
    "anthropic": TypeAdapter(anthropic.RawMessageStreamEvent),
    "gemini": TypeAdapter(gemini.GenerateContentResponse),
}


def post(wire: str, policy: str, body: Json, streams: bool = False) -> str:
    if wire == "gemini":
        path = f"/v1beta/models/{policy}:" + ("streamGenerateContent?alt=sse" if streams else "generateContent")
    else:
        path = PATHS[wire]
        body = body | {"model": policy, "stream": streams}
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(URL + path, json.dumps(body).encode(), headers)) as reply:
        return str(reply.read().decode())


def directions() -> Iterator[tuple[str, str]]:
    return ((caller, route) for caller in WIRES for route in WIRES if caller != route)


def plain(value: Any) -> Any:
    """Pydantic checks a list that is declared `Iterable` only as it is read, so this reads them all."""
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list | Iterator):
        return [plain(item) for item in value]
    return value


class Types(unittest.TestCase):
    maxDiff = None

    def test_requests(self) -> None:
        for caller, route in directions():
            for more in ({}, SCHEMAS[caller]):
                with self.subTest(caller=caller, route=route, schema=bool(more)):
                    post(caller, f"{route}-record", REQUESTS[caller] | more)
                    reply = json.loads(post("chat", "chat-recall", {"messages": [{"role": "user", "content": "?"}]}))
                    sent = json.loads(reply["choices"][0]["message"]["content"])
                    self.assertIn("cold", json.dumps(sent))
                    if route == "gemini":
                        GeminiRequest.model_validate_json(json.dumps(sent))
                        continue
                    sent.pop("stream", None)
                    # Validation drops the members that the type does not have.
                    self.assertEqual(plain(REQUEST_TYPES[route].validate_python(sent)), sent)

    def test_answers_and_events(self) -> None:
        for caller, route in directions():
            for model in ("up", "talk", "capped", "refuse"):
                with self.subTest(caller=caller, route=route, model=model):
                    whole = post(caller, f"{route}-{model}", REQUESTS[caller])
                    ANSWER_TYPES[caller].validate_json(whole)
                    stream = post(caller, f"{route}-{model}", REQUESTS[caller], streams=True)
                    events = [line[6:] for line in stream.splitlines() if line.startswith("data: {")]
                    for event in events:
                        EVENT_TYPES[caller].validate_json(event)
                    self.assertTrue(events)
                    self.assertEqual([CITIES[1] in whole, CITIES[1] in stream], [model == "up"] * 2)
