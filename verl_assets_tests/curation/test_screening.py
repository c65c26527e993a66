"""The quick looks at a batch's text may pick too many rows, and never too few."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from verl_assets.compare.hashes import screening_hashes
from verl_assets.records.lists import may_hold

TEXTS = st.lists(st.text("abAB12 \n$\\()[]<|.éÉ\u00a0", max_size=8), max_size=12)


def screened(texts, start=0):
    return screening_hashes(
        pa.table({"prompt": pa.array(texts, pa.string())}).slice(start)
    ).tolist()


@given(TEXTS, st.integers(0, 3))
def test_a_prompt_is_screened_without_its_case_spacing_and_delimiters(texts, start):
    bare = ["".join(c for c in text.lower() if c not in " \n\u00a0$\\()[]") for text in texts]
    assert screened(texts, start) == screened(bare)[start:]


def test_prompts_with_the_same_digits_in_another_order_are_told_apart():
    assert len(set(screened([f"What is {n} + 1?" for n in range(5000)]))) == 5000


@given(TEXTS, st.integers(0, 3), st.sampled_from(["\\", "\\(", "<|", ".", "é", "[]", "\n"]))
def test_a_mark_is_found_in_a_slice_s_own_bytes(texts, start, mark):
    found = may_hold(pa.array(texts, pa.string()).slice(start), mark)
    assert found == (mark in "".join(texts[start:]))
