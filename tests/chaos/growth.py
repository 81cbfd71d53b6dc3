"""Watches one daemon's memory and descriptors through a soak."""

import statistics

from .node import Node
from .trial import Trial

SAMPLE_S = 5
MAX_GROWTH_MIB = 1.0
MAX_GROWTH_DESCRIPTORS = 2


class Growth:
    def __init__(self, trial: Trial, node: Node) -> None:
        self.trial = trial
        self.node = node
        self.memory: list[float] = []
        self.descriptors: list[float] = []
        trial.every(SAMPLE_S, self._sample)

    def _sample(self) -> None:
        self.memory.append(self.node.sidecar.memory_mib())
        self.descriptors.append(self.node.descriptors())

    def _is_flat(self, name: str, samples: list[float], allowed: float) -> bool:
        """Compares the last fifth of the run with the second: the first is for warming up."""
        size = max(1, len(samples) // 5)
        fifths = [statistics.median(samples[i * size : (i + 1) * size] or [0]) for i in range(5)]
        is_flat = fifths[4] - fifths[1] <= allowed
        figures = ", ".join(f"{value:.1f}" for value in fifths)
        self.trial.say(f"{name}, by fifths of the run: {figures}{'' if is_flat else ': GROWING'}")
        return is_flat

    def judge(self) -> bool:
        memory = self._is_flat("resident MiB", self.memory, MAX_GROWTH_MIB)
        return self._is_flat("descriptors", self.descriptors, MAX_GROWTH_DESCRIPTORS) and memory
