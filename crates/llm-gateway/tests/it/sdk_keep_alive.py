"""The official SDKs on streams that begin with keep-alives. `sdk_keep_alive.rs` starts the gateway."""

import os
import unittest
from collections.abc import Callable

import anthropic
import openai
from google import genai
from google.genai import errors, types

URL = os.environ["GATEWAY_URL"]


def chat(model: str) -> str:
    client = openai.OpenAI(base_url=f"{URL}/v1", api_key="any", max_retries=0)
    with client.chat.completions.stream(model=model, messages=[{"role": "user", "content": "Hi"}]) as stream:
        return stream.get_final_completion().choices[0].message.content or ""


def responses(model: str) -> str:
    client = openai.OpenAI(base_url=f"{URL}/v1", api_key="any", max_retries=0)
    with client.responses.stream(model=model, input="Hi") as stream:
        return stream.get_final_response().output_text


def messages(model: str) -> str:
    client = anthropic.Anthropic(base_url=URL, api_key="any", max_retries=0)
    with client.messages.stream(model=model, max_tokens=50, messages=[{"role": "user", "content": "Hi"}]) as stream:
        return stream.get_final_text()


def gemini(model: str) -> str:
    client = genai.Client(api_key="any", http_options=types.HttpOptions(base_url=URL))
    return "".join(chunk.text or "" for chunk in client.models.generate_content_stream(model=model, contents="Hi"))


CALLERS: list[tuple[Callable[[str], str], type[Exception]]] = [
    (chat, openai.APIError),
    (responses, openai.APIError),
    (messages, anthropic.APIError),
    (gemini, errors.APIError),
]


class KeepAlives(unittest.TestCase):
    def test_they_are_no_part_of_the_answer(self) -> None:
        for ask, _ in CALLERS:
            with self.subTest(caller=ask.__name__):
                self.assertEqual(ask("slow"), "One two three")

    def test_a_later_failure_raises(self) -> None:
        for ask, error in CALLERS:
            with self.subTest(caller=ask.__name__), self.assertRaisesRegex(error, "No such tool"):
                ask("failing")


if __name__ == "__main__":
    unittest.main()
