"""One measure beside its baseline, and how a run's measures are printed."""

from dataclasses import asdict, dataclass
from statistics import median

MOST_TURNS = 50  # of more samples than this, the extremes say nothing


@dataclass(frozen=True)
class Result:
    measure: str
    unit: str
    samples: list[float]
    baseline: str = ""
    baseline_samples: list[float] | None = None
    # Bounds on ours divided by the baseline's, or on ours alone where there is no baseline.
    at_most: float | None = None
    at_least: float | None = None

    @property
    def ratio(self):
        if self.baseline_samples:
            return median(self.samples) / median(self.baseline_samples)
        return None

    @property
    def met(self):
        value = median(self.samples) if self.ratio is None else self.ratio
        if self.at_most is not None:
            return value <= self.at_most
        return None if self.at_least is None else value >= self.at_least

    def json(self):
        return asdict(self) | {"median": median(self.samples), "ratio": self.ratio, "met": self.met}

    def row(self):
        """Return the result as a line of a Markdown table."""
        against = self.baseline_samples and f"{self._show(self.baseline_samples)}: {self.baseline}"
        sign, bound = ("≥", self.at_least) if self.at_most is None else ("≤", self.at_most)
        target = (
            "" if bound is None else f"{sign} {bound:.3g}, {'met' if self.met else '**missed**'}"
        )
        ratio = "" if self.ratio is None else f"{self.ratio:.3g}{_spread(self._paired_ratios())}"
        cells = (self.measure, self._show(self.samples), against or "", ratio, target)
        return f"| {' | '.join(cells)} |"

    def _paired_ratios(self):
        """Return each turn's ratio, if the two took turns."""
        if len(self.samples) != len(self.baseline_samples) or not all(self.baseline_samples):
            return []
        return [a / b for a, b in zip(self.samples, self.baseline_samples, strict=True)]

    def _show(self, samples):
        spread = _spread(samples) if len(samples) <= MOST_TURNS else ""
        return f"{_number(median(samples))} {self.unit}{spread}"


def _spread(values):
    return f" ({_number(min(values))} to {_number(max(values))})" if len(set(values)) > 1 else ""


def _number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


HEADER = "| Measure | previewer | Baseline | Ratio | Target |\n|---|---|---|---|---|"
