"""Tables as people hold them, with a known rule behind the target."""

import numpy as np
import pandas as pd

CITIES = {"Oslo": 1.0, "Rome": -1.0, "Lima": 0.0, "Pune": 0.5}
USEFUL = ["age", "city", "time"]


def customers(count, seed=0):
    """A raw frame, and what the target would be without noise. Only `USEFUL` columns matter."""
    rng = np.random.default_rng(seed)
    age, city = rng.uniform(20, 70, count), rng.choice(list(CITIES), count)
    hours = rng.integers(24 * 700, size=count)
    frame = pd.DataFrame(
        {
            "id": [f"c{seed}-{number}" for number in range(count)],
            "age": np.where(rng.random(count) < 0.05, np.nan, age),
            "city": city,
            "time": np.datetime64("2020-01-01T00", "s") + hours * 3600,
            "pay": np.exp(rng.normal(10, 2, count)),
            "shop": pd.Categorical(rng.integers(40, size=count)),
            "member": rng.random(count) < 0.3,
            "constant": 7,
        },
        index=[f"row{number}" for number in range(count)],
    )
    lift = np.array([CITIES[name] for name in city])
    return frame, np.sin(age / 8) * (1 + lift) + lift + (hours % 24 < 8)


def regression(count, seed=0, noise=0.3):
    frame, truth = customers(count, seed)
    return frame, truth + noise * np.random.default_rng(seed + 1000).standard_normal(count)


def classification(count, seed=0):
    frame, y = regression(count, seed, 0.5)
    return frame, np.array(["low", "middle", "high"])[np.digitize(y, [-0.3, 1.0])]


def visits(n_groups, seed=0):
    """Eight nearly equal rows for each group. Much of a target is its group's own."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n_groups).repeat(8)
    X = rng.standard_normal((n_groups, 4))[groups] + 0.02 * rng.standard_normal((len(groups), 4))
    y = X[:, 0] + rng.standard_normal(n_groups)[groups] + 0.1 * rng.standard_normal(len(groups))
    return X, y, groups
