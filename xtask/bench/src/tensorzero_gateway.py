"""Runs TensorZero's gateway from the settings in this folder, and writes down the address that it chose."""

import signal
from pathlib import Path
from urllib.parse import urlsplit

import tensorzero

gateway = tensorzero._start_http_gateway(
    config_file="tensorzero.toml", clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
address: str = urlsplit(gateway.base_url).netloc
Path("address.new").write_text(address)
Path("address.new").rename("address")
signal.pause()
