"""Looks at the consumer group "g" of the default stream."""

import json

DEAD = "DeviceData:dead:g"


def group(redis, name="g"):
    groups = redis.client.xinfo_groups("DeviceData") if redis.client.exists("DeviceData") else []
    return next((each for each in groups if each["name"].decode() == name), None)


def settled(redis):
    found = group(redis)
    last = redis.client.xinfo_stream("DeviceData")["last-generated-id"]
    return found and found["pending"] == 0 and found["last-delivered-id"] == last


def dead_ids(redis):
    """The `Id` of each dead letter."""
    return [int(fields[b"Id"]) for _, fields in redis.client.xrange(DEAD)]


def add_letter(redis, entry, fields):
    """Writes a dead letter for the entry with this id, in the format that users have stored."""
    note = json.dumps({"format": 1, "id": entry, "error": "ValueError()"}, separators=(",", ":"))
    redis.client.xadd(DEAD, fields | {"fanhub:dead": note})
