"""What a model's replies show of a dataset and its reward."""

import msgspec

SPREAD = ("never", "up to 25%", "up to 50%", "up to 75%", "under 100%", "always")
AGREEMENT = ("right_paid", "right_unpaid", "wrong_paid", "wrong_unpaid")


class Example(msgspec.Struct):
    split: str
    index: int
    ground_truth: str
    answer: str
    """What the second reading found."""
    reply: str


class Cause(msgspec.Struct):
    """Right replies that went unpaid for one reason."""

    cause: str
    fix: str
    count: int
    examples: list[Example]


class Suspect(Example):
    """A row whose replies agree on another answer."""

    question: str
    agree: int
    replies: int
    solution: str = ""
    """The source's worked solution."""
    images: list[str] = []
    """Thumbnails, as `data:` URLs."""
    agreeing: list[str] = []
    """Some of the replies that give `answer`."""
    others: list[str] = []
    """Some of the rest, beginning with any that were paid."""


class Disagreement(msgspec.Struct):
    """A reply that the reward judges otherwise than its label does."""

    kind: str
    """`right_unpaid` or `wrong_paid`."""
    split: str
    index: int
    question: str
    ground_truth: str
    reply: str
    score: float


class Agreement(msgspec.Struct):
    """How the reward's verdicts compare with the labels of the replies."""

    counts: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(AGREEMENT, 0))
    unlabelled: int = 0
    disagreements: list[Disagreement] = []

    @property
    def headline(self) -> str:
        total = sum(self.counts.values())
        agreed = self.counts["right_paid"] + self.counts["wrong_unpaid"]
        rest = f" {self.unlabelled:,} more have no label." if self.unlabelled else ""
        share = f" ({agreed / total:.1%})" if total else ""
        return f"The reward agrees with {agreed:,} of {total:,} labelled replies{share}.{rest}"


class Rates(msgspec.Struct):
    """Of all replies, or of one step's."""

    step: int | None
    replies: int
    paid: int
    spread: list[int]
    """Prompts by pass rate, as SPREAD names the classes."""
    groups: int
    """Prompts with several replies, within one step."""
    no_signal: int
    """Those whose replies all score the same, so that GRPO learns nothing."""

    @property
    def pass_rate(self) -> str:
        return f"{self.paid / max(self.replies, 1):.1%}"

    @property
    def without_signal(self) -> str:
        return f"{self.no_signal / self.groups:.1%}" if self.groups else "-"


class Review(msgspec.Struct):
    replies: int = 0
    """All that were read. Those counted in the next four were not graded."""
    unmatched: int = 0
    ambiguous: int = 0
    cut_off: int = 0
    failed: int = 0
    """They could not be scored, and count as neither right nor wrong."""
    rates: Rates | None = None
    steps: list[Rates] = []
    causes: list[Cause] = []
    doubted: int = 0
    """Paid replies that the second reading finds wrong."""
    doubted_examples: list[Example] = []
    suspected: int = 0
    suspects: list[Suspect] = []
    """Those with most agreement. flagged.jsonl and rejected.jsonl list them all."""
    agreement: Agreement | None = None
    notes: list[str] = []

    @property
    def unpaid_right(self) -> int:
        return sum(cause.count for cause in self.causes)

    @property
    def headline(self) -> str:
        counts = {
            "paid": self.rates.paid if self.rates else 0,
            "right but unpaid": self.unpaid_right,
            "paid but doubted": self.doubted,
            "unmatched": self.unmatched,
            "ambiguous": self.ambiguous,
            "cut off": self.cut_off,
            "not graded": self.failed,
        }
        said = ", ".join(f"{n:,} {what}" for what, n in counts.items() if n or what == "paid")
        return f"{self.replies:,} replies: {said}. Suspect ground truths: {self.suspected:,}."
