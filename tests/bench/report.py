"""Figures, their targets, and the table that shows them."""

from dataclasses import dataclass

SCENARIOS = {}
COLUMNS = "{:<62} {:>13} {:>13} {:>7}  {:<16} {}"
HEADER = COLUMNS.format("", "sidecar", "peer", "ratio", "target", "")


def scenario(function):
    """Registers a function that takes the Lab and yields Figures."""
    SCENARIOS[function.__name__] = function
    return function


@dataclass
class Figure:
    """A target is for `value`, or with a peer for value / peer, unless it is `absolute`."""

    name: str
    unit: str
    value: float
    peer: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    absolute: bool = False

    @property
    def ratio(self):
        return self.value / self.peer if self.peer else None

    @property
    def relative(self):
        return self.peer is not None and not self.absolute

    @property
    def met(self):
        """None if there is no target."""
        judged = self.ratio if self.relative else self.value
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most

    def row(self):
        return COLUMNS.format(*self.cells()).rstrip()

    def cells(self):
        sign, bound = (">=", self.at_least) if self.at_most is None else ("<=", self.at_most)
        target = ""
        if bound is not None:
            target = f"{sign} {bound:g}x" if self.relative else f"{sign} {self._amount(bound)}"
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}x"
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        amounts = self._amount(self.value), self._amount(self.peer)
        return self.name, *amounts, ratio, target, verdict

    def _amount(self, number):
        if number is None:
            return ""
        text = f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
        return f"{text}{'' if self.unit[:1] in '/%x' else ' '}{self.unit}"
