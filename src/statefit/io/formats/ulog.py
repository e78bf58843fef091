"""PX4's ULog, through pyulog. A channel goes by `topic.field`; a topic's second instance is `topic_1`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pyulog import ULog

from statefit.io.formats.channels import Channel, Listing


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    def parsed(topics: list[str] | None = None, header_only: bool = False) -> ULog:
        with path.open("rb") as file:
            return ULog(file, topics, parse_header_only=header_only)

    # Messages are parsed one by one, so it pays to pass over the topics that are not wanted.
    known = parsed(header_only=True).message_formats
    asked = [re.split(r"[./]", str(name).strip())[0] for name in wanted]
    topics = [topic if topic in known else re.sub(r"_\d+$", "", topic) for topic in asked]
    logged = parsed(topics).data_list if topics and all(topic in known for topic in topics) else []
    found = []
    for topic in logged if {topic.name for topic in logged} >= {*topics} and logged else parsed().data_list:
        rows, numbered = len(topic.data["timestamp"]), f"{topic.name}_{topic.multi_id}"
        title = numbered if topic.multi_id else topic.name
        time = Channel((f"{title}.timestamp",), rows, partial(topic.data.get, "timestamp"), "us")
        for field in (field for field in topic.data if field != "timestamp" and not field.startswith("_padding")):
            names = f"{title}.{field}", f"{numbered}.{field}", f"{title}/{field}", field
            found.append(Channel(names, rows, partial(topic.data.get, field), time=time))
    return Listing(found)
