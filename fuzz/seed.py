"""Writes the first inputs of each target, and a dictionary of the words that the parsers know, to corpus/."""

import argparse
import json
import re
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Iterator, TypedDict

HERE = Path(__file__).parent
CRATES = HERE.parent / "crates"
WIRES = [
    "openai-chat",
    "anthropic-messages",
    "openai-responses",
    "gemini",
    "openai-embeddings",
    "openai-compaction",
    "openai-token-count",
    "anthropic-token-count",
    "gemini-token-count",
]
CONVERSATION_WIRES = 4
ROUTES = 10
# The `-max_len` of `run`. libFuzzer would cut a longer input short, and so break its JSON.
MAX_BYTES = 16384

SCHEMA = """{"type":"object","properties":{"a":{"$ref":"#/$defs/a"},"b":{"anyOf":[{"type":"null"},{"enum":["x",1]}]}},
"required":["a"],"additionalProperties":false,"$defs":{"a":{"type":["array","null"],"items":{"type":"integer","minimum":1}}}}"""

REQUESTS = [
    """{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":2000,"temperature":0.5,"stop":["x"],
"reasoning_effort":"low","messages":[{"role":"system","content":"Be brief"},{"role":"user","content":[{"type":"text",
"text":"서울\\n"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}]},{"role":"assistant","content":"So",
"reasoning_details":[{"type":"reasoning.text","text":"hm","signature":"c2ln","format":"anthropic-claude-v1"}],"tool_calls":[
{"id":"c","type":"function","function":{"name":"f","arguments":"{\\"a\\":1}"}}]},{"role":"tool","tool_call_id":"c","content":"2"},
{"role":"user","content":"And?"}],"tools":[{"type":"function","function":{"name":"f","strict":true,"parameters":SCHEMA}}],
"tool_choice":"auto","response_format":{"type":"json_schema","json_schema":{"name":"n","schema":SCHEMA}}}""",
    """{"model":"m","max_tokens":2000,"thinking":{"type":"enabled","budget_tokens":1024},"system":[{"type":"text","text":"Be brief",
"cache_control":{"type":"ephemeral"}}],"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64",
"media_type":"image/png","data":"AAAA"}}]},{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":
"llm-stack:gemini:c2ln"},{"type":"tool_use","id":"c","name":"f","input":{"a":1}}]},{"role":"user","content":[{"type":"tool_result",
"tool_use_id":"c","content":[{"type":"text","text":"2"}]},{"type":"text","text":"And?"}]}],"tools":[{"name":"f","input_schema":
SCHEMA}],"tool_choice":{"type":"auto"},"output_config":{"format":{"type":"json_schema","schema":SCHEMA}}}""",
    """{"model":"m","instructions":"Be brief","input":[{"role":"user","content":[{"type":"input_text","text":"Hi"}]},{"type":
"function_call","call_id":"c","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"c","output":"2"},{"role":
"user","content":"And?"}],"tools":[{"type":"function","name":"f","parameters":SCHEMA}],"text":{"format":{"type":"json_object"}}}""",
    """{"contents":[{"role":"user","parts":[{"text":"Hi"},{"inlineData":{"mimeType":"image/png","data":"AAAA"}}]},{"role":"model",
"parts":[{"functionCall":{"name":"f","args":{}}}]},{"role":"user","parts":[{"functionResponse":{"name":"f","response":{}}}]},
{"role":"user","parts":[{"text":"And?"}]}],"generationConfig":{"maxOutputTokens":9,"responseSchema":SCHEMA}}""",
    """{"model":"m","input":["a","b"]}""",
]

STREAMS = [
    """{"id":"i","model":"m","choices":[{"index":0,"delta":{"role":"assistant","reasoning_content":"hm"}}]}
{"choices":[{"index":0,"delta":{"content":"서울"}}]}
{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{"}}]}}]}
{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]},"finish_reason":"tool_calls"}]}
{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":2}}}
[DONE]""",
    """{"type":"message_start","message":{"id":"i","model":"m","usage":{"input_tokens":9,"cache_read_input_tokens":2}}}
{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"hm"}}
{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"c2ln"}}
{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}
{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"서울"}}
{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"c","name":"f","input":{}}}
{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{}"}}
{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":3}}
{"type":"message_stop"}""",
    """{"type":"response.created","response":{"id":"i","model":"m"}}
{"type":"response.output_text.delta","output_index":0,"content_index":0,"delta":"서울"}
{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","call_id":"c","name":"f","arguments":""}}
{"type":"response.function_call_arguments.delta","output_index":1,"delta":"{}"}
{"type":"response.completed","response":{"status":"completed","output":[],"usage":{"input_tokens":9,"output_tokens":3}}}""",
    """{"responseId":"i","candidates":[{"index":0,"content":{"parts":[{"text":"hm","thought":true},{"text":"서울"}]}}]}
{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{"a":1}},"thoughtSignature":"c2ln"}]}}]}
{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":3,"thoughtsTokenCount":1}}""",
]

STORED = """{"id":"resp_68a1f0","previous_response_id":"resp_68a1f1","models":["n"],"input":[{"type":"item_reference","id":"msg_68a1f2"},
{"type":"reasoning","id":"rs_68a1f3","encrypted_content":"c2ln"}],"output":[{"type":"code_interpreter_call","id":"ci_68a1f4",
"container_id":"cntr_68a1f5"}],"tools":[{"type":"file_search","vector_store_ids":["vs_68a1f6"]}],"fileUri":"gs://bucket/a"}"""

KEYWORDS = """{"allOf":[{"properties":{"a":{"prefixItems":[{"const":1}],"contains":{"multipleOf":2},"uniqueItems":true,"unevaluatedItems":
false}}}],"oneOf":[{"required":["a"]},{"not":{"minProperties":2}}],"if":{"required":["b"]},"then":{"dependentRequired":{"b":["a"]}},"else":
{"dependentSchemas":{"a":{"maxProperties":3}}},"patternProperties":{"^b":{"pattern":"^(?=x)[a-z]+$","maxLength":9,"nullable":true}},
"propertyNames":{"minLength":1},"unevaluatedProperties":{"$ref":"#"}}"""

REJECTIONS = ["Unsupported parameter: 'temperature'", "max_tokens: 2000 > 1024, which is the maximum", "Invalid `signature` in `thinking` block"]


class Exchange(TypedDict, total=False):
    """One call to a provider. Only `wire` is required."""

    wire: str
    request: str
    status: int
    headers: dict[str, str]
    body: str
    stream: bool


def seed(target: str, choices: list[int], text: str | bytes) -> None:
    data = bytes(choices) + (text.encode(errors="surrogatepass") if isinstance(text, str) else text)
    if len(data) > MAX_BYTES:
        return
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / sha256(data).hexdigest()).write_bytes(data)


def read_exchanges(file: Path) -> Iterator[Exchange]:
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        text = line.decode("utf-8-sig", errors="replace")
        if not text.strip():
            continue
        try:
            exchange = json.loads(text)
        except ValueError as error:
            raise SystemExit(f"{file}:{number}: {error}")
        if not isinstance(exchange, dict) or exchange.get("wire") not in WIRES:
            raise SystemExit(f"{file}:{number}: needs a `wire`, one of {', '.join(WIRES)}")
        if not all(isinstance(exchange.get(name, ""), str) for name in ("request", "body")):
            raise SystemExit(f"{file}:{number}: `request` and `body` must be strings")
        yield exchange


def schemas_in(value: object) -> Iterator[str]:
    if isinstance(value, dict) and "properties" in value:
        yield json.dumps(value)
    elif isinstance(value, (dict, list)):
        for child in value.values() if isinstance(value, dict) else value:
            yield from schemas_in(child)


def seed_schema(schema: str) -> None:
    seed("schema", [0, 0], "\n".join([schema, "{}", '{"a":[1,2],"b":"x"}']))


def seed_request(wire: int, request: str, choice: int) -> None:
    seed("request", [wire, choice], request)
    seed("json", [wire, 0], request)
    seed("stored", [0, 0], request)
    if wire < CONVERSATION_WIRES:
        seed("translate", [wire, choice], request)
    with suppress(ValueError):
        for schema in schemas_in(json.loads(request)):
            seed_schema(schema)


def seed_exchange(exchange: Exchange, choice: int) -> None:
    """`choice` picks the route or the caller's wire, since every pairing of many exchanges would take long to load."""
    wire = WIRES.index(exchange["wire"])
    if "request" in exchange:
        seed_request(wire, exchange["request"], choice)
    if "body" not in exchange:
        return
    body = exchange["body"]
    headers = "".join(f"{name}: {value}\n" for name, value in exchange.get("headers", {}).items())
    seed("classify", [wire, max(exchange.get("status", 200) - 400, -1) % 256], f"{headers}\n{body}")
    if not exchange.get("stream"):
        seed("answer", [wire, choice], body)
        seed("stored", [1, 0], body)
        return
    seed("stream", [wire, choice], body)
    seed("restore", [wire, choice], "\n".join(re.findall(r"^data: ?([^\r\n]*)", body, re.MULTILINE)))


def seed_samples() -> None:
    for wire, request in enumerate(REQUESTS):
        line = request.replace("SCHEMA", SCHEMA).replace("\n", "")
        seed("json", [wire, 0], json.dumps([line, line[::-1]], indent=1))
        for route in range(ROUTES):
            seed_request(wire, line, route)
            seed("translate", [wire, route], f"{line}\n\0{REJECTIONS[route % len(REJECTIONS)]}")
    for wire, stream in enumerate(STREAMS):
        for caller in range(CONVERSATION_WIRES):
            seed("stream", [wire, caller], "".join(f"data: {event}\n\n" for event in stream.splitlines()))
        seed("restore", [wire, 255], stream)
        seed("restore", [wire, 255], stream.replace("서울", "```json\\n{}\\n```END"))
    for direction in range(2):
        seed("stored", [direction, 0], STORED.replace("\n", ""))
    seed_schema(KEYWORDS.replace("\n", ""))
    page = b"<</Type /Page>>"
    seed("pdf", [0, 0], b"1.7\n" + page + b"<</Type/ObjStm>>stream\n" + zlib.compress(page * 3) + b"\nendstream")


def write_dictionary() -> None:
    crates = ("llm-wire", "llm-provider", "llm-validate")
    sources = [path.read_text() for crate in crates for path in (CRATES / crate / "src").rglob("*.rs")]
    patterns = [r'"([\w$][\w .:/-]{1,40})"', r"(\w+): (?:Raw|Each)<"]
    words = sorted({word for source in sources for pattern in patterns for word in re.findall(pattern, source, re.ASCII)})
    (HERE / "corpus/words").write_text("".join(f'"{word}"\n' for word in words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exchanges", nargs="*", type=Path, help="files of further seeds, as docs/endurance.md describes")
    files = [CRATES / "llm-http/tests/it/provider-failures.jsonl", *parser.parse_args().exchanges]
    seed_samples()
    for file in files:
        if not file.is_file():
            parser.error(f"{file} is not a file")
        for number, exchange in enumerate(read_exchanges(file)):
            seed_exchange(exchange, number % 256)
    write_dictionary()


if __name__ == "__main__":
    main()
