"""Every format's sample log replays to what it held when it was recorded."""

import base64
import json
from pathlib import Path

import pytest
from confluent_kafka import Producer

from forebay.schemas.facts import FORMAT
from tests.formats.sample import outcome, settings_of


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_the_sample_replays(installation, number):
    folder = Path(__file__).with_name(str(number))
    installation.environment |= settings_of(number)
    installation.spawn("serve")
    installation.wait_for("/healthz")
    producer, ends = Producer(installation.server.kafka, **{"enable.idempotence": True}), {}
    for line in (folder / "log.jsonl").read_text().splitlines():
        topic, partition, offset, key, value = json.loads(line)
        name = f"{installation.name}.{topic}"
        for _ in range(ends.get((topic, partition), 0), offset):  # events name offsets
            producer.produce(name, None, "erased", partition)
        producer.produce(
            name, base64.b64decode(value) if topic == "chunks" and value else value, key, partition
        )
        ends[topic, partition] = offset + 1
    assert producer.flush(60) == 0

    assert installation.replay()["warnings"] == []

    assert outcome(installation) == json.loads((folder / "outcome.json").read_text())
    installation.spawn("worker")
    assert installation.server.load("plain", "a\n6\n")["load_number"] == 4
    assert installation.server.rows("plain") == [(1,), (5,), (6,)]
