"""The demo's simulated devices."""

import itertools
import math
import random
import time

DEVICES = 16
# Name, mean, swing and noise.
_SENSORS = (
    ("temperature", 21.0, 3.0, 0.12),
    ("humidity", 45.0, 8.0, 0.4),
    ("vibration", 6.0, 1.5, 0.3),
)
_SPIKE_CHANCE = 0.002


class Devices:
    """Each sensor follows a slow wave and a quick one, with noise, and now and then a spike."""

    def __init__(self, *, varied: bool) -> None:
        """`varied` adds devices that have other shapes than a name and a number."""
        self.varied = varied
        self._started = time.time()
        self._ids = itertools.count(1)
        self._random = random.Random(0)

    def read(self, now: float) -> list[dict[str, object]]:
        stamp = {"Timestamp": int(now * 1000)}
        others = _read_others(now, self._started - now) if self.varied else []
        return [record | stamp for record in others] + [
            {
                "Id": next(self._ids),
                "DeviceId": device,
                "Name": name,
                "Value": f"{self._value(now, device, number, *levels):.2f}",
                "Timestamp": int(now * 1000),
            }
            for device in range(1, DEVICES + 1)
            for number, (name, *levels) in enumerate(_SENSORS)
        ]

    def _value(
        self, now: float, device: int, sensor: int, mean: float, swing: float, noise: float
    ) -> float:
        phase = 2.4 * device + sensor
        slow = math.sin(now / (170 + 11 * device) + phase)
        quick = math.sin(now / (6 + device / 2 + 2 * sensor) + phase)
        spike = 3 * swing if self._random.random() < _SPIKE_CHANCE else 0
        return mean + swing * (slow + quick / 4) + self._random.gauss(0, noise) + spike


def _read_others(now: float, age: float) -> list[dict[str, object]]:
    """`age` is how long before the demo's start this is."""
    wave = math.sin(now / 90)
    energy = {
        "power": round(410 + 160 * wave + 30 * math.sin(now / 7)),
        "voltage": round(230 + wave, 1),
    }
    fix = {"lat": round(52.52 + wave / 100, 5), "lon": round(13.4 + math.cos(now / 90) / 100, 5)}
    records: list[dict[str, object]] = [
        {"DeviceId": "meter/hall", "energy": energy, "tariff": "peak" if wave > 0 else "off-peak"},
        {"DeviceId": "truck/north", "fix": fix if now % 120 > 15 else None, "engine": wave > -0.8},
        {"DeviceId": "door/dock", "Name": "state", "Value": "open" if now % 40 < 9 else "closed"},
    ]
    if age > 1500:
        records.append({"DeviceId": "pump/well", "rpm": round(1450 + 20 * wave), "alarm": "ok"})
    return records
