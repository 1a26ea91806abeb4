"""The demo's simulated devices."""

import itertools
import math
import random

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

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._random = random.Random(0)

    def read(self, now: float) -> list[dict[str, object]]:
        return [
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
