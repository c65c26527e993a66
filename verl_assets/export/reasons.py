"""The reasons for which a row is set aside or flagged, in plain words."""

_WORDS = {
    "filtered": "left out by `where` or `transform`",
    "over_limit": "past the limit",
    "duplicate": "repeats of an earlier row",
    "conflicting_answers": "the same prompt with different answers",
    "overlap": "also in another split",
    "leak": "copies of an evaluation row",
    "leak_paraphrase": "rewordings of an evaluation row",
    "leak_variant": "close to an evaluation row",
    "label_drop": "dropped by a decision",
    "not_sampled": "not in the random sample",
    "suspect": "replies agree on another answer",
    "not_drawn": "not drawn for the mix",
    "pass_rate": "too easy or too hard",
    "unmatchable_answer": "an answer that the scorer cannot match",
    "media_mismatch": "tags and media differ in number",
    "bad_role": "an unknown role",
}


def in_words(code: str) -> str:
    return _WORDS.get(code, code.replace("_", " "))
