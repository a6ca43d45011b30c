"""Compare three half-lives with one of river's detectors, on a built-in stream and on one's own arrays."""

import numpy as np

from streammahal import Stream, evaluate

rng = np.random.default_rng(0)
is_anomaly = rng.random(5000) < 0.01
wandering = rng.normal(0, 0.2, (5000, 3)).cumsum(axis=0) + rng.normal(size=(5000, 3))
wandering[is_anomaly, 0] += 10

results = evaluate(
    ["drift", Stream.of("wandering", wandering, is_anomaly)],
    [{"halflife": [50, 500, 50_000]}, "river.anomaly.HalfSpaceTrees"],
    seeds=[0, 1],
)
print(results)
results.write_page("comparison.html")
