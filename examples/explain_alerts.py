"""Score readings one at a time, and say why one is flagged though each of its values looks ordinary."""

import numpy as np

from streammahal import Detector

rng = np.random.default_rng(0)
detector = Detector(alpha=0.0001)

for row in range(2000):
    load = 1.5 if row == 1500 else rng.normal()
    reading = {
        "current": 12 + load + rng.normal(0, 0.1),
        "flow": 80 + 5 * load + rng.normal(0, 0.5),
        "pressure": 3 + 0.2 * load + rng.normal(0, 0.02),
    }
    if row == 1500:
        reading["flow"] = 78.0  # a usual flow, but not under this load

    verdict = detector.process_one(reading)
    if verdict.is_outlier:
        cause = verdict.causes[0]
        print(f"row {row}: {cause.feature} is {cause.observed:.1f}, expected {cause.expected:.1f}")
