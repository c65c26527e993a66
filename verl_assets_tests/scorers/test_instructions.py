import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_assets.scorers.instructions import SCORER, grade
from verl_assets.shipped.attempt import Attempt
from verl_assets.shipped.constraints import CONSTRAINTS

YES_AND_NO = "My answer is yes. My answer is no."
FEW = {"relation": "less than"}
IFEVAL = {
    "response_language": (
        {"language": "de"},
        "Das ist wirklich ein schöner Tag.",
        "What a day this is.",
    ),
    "existence": ({"keywords": ["c++", "cat"]}, "A Cat writes C++.", "A cat writes C."),
    "frequency": ({"keyword": "ha", "frequency": 2, **FEW}, "Ha.", "Ha ha."),
    "forbidden_words": ({"forbidden_words": ["cat"]}, "A catalog.", "A CAT."),
    "letter_frequency": (
        {"letter": "!", "let_frequency": 2, "let_relation": "at least"},
        "A!!",
        "A!",
    ),
    "number_sentences": ({"num_sentences": 2, **FEW}, "Dr. Lee paid 3.5, e.g. twice.", "Go! Now."),
    "number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb", "a\n***\n***\nb"),
    "number_words": ({"num_words": 3, **FEW}, "Two words.", "Now three words."),
    "nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "So\n\nb",
    ),
    "number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a] b]"),
    "postscript": ({"postscript_marker": "P.P.S"}, "a\np. p. s b", "a\nP.S. b"),
    "number_bullet_lists": ({"num_bullets": 2}, "* a\n - b\n**c**", "* a"),
    "constrained_response": ({}, "My answer is no.", "No."),
    "number_highlighted_sections": ({"num_highlights": 2}, "*a* **b**", "*a* * *"),
    "multiple_sections": (
        {"section_spliter": "Part", "num_sections": 2},
        "Part 1 Part 2",
        "Part 1",
    ),
    "json_format": ({}, '```JSON\n{"a": 1}\n```', "{a: 1}"),
    "title": ({}, "<<A>> b", "<< >>"),
    "two_responses": ({}, "a ****** b", "a ****** a"),
    "repeat_prompt": ({"prompt_to_repeat": "Say hi."}, "say hi. Hi.", "Hi. Say hi."),
    "end_checker": ({"end_phrase": "Bye."}, '"So, bye."', "Bye. Then."),
    "quotation": ({}, '"a"', '"'),
    "capital_word_frequency": (
        {"capital_frequency": 2, "capital_relation": "at least"},
        "A BC",
        "A-B c",
    ),
    "english_capital": ({}, "ALL OF IT", "ВСЁ"),
    "english_lowercase": ({}, "all of it", "All of it"),
    "no_comma": ({}, "a b", "a, b"),
}
COPY = {"prompt_to_repeat": "Say it to me."}
IFTRAIN = {
    "copy:copy": (COPY, "say it to me.", "Say it to me. It."),
    "copy:copying_simple": (COPY, "Say it to me.", "It."),
    "copy:copying_multiple": (
        {**COPY, "N": 2},
        "Say it to me.******Say it to me.",
        "Say it to me.",
    ),
    "copy:repeat_phrase": (
        {"phrase": "Time flies so fast", "small_n": 2},
        "Time runs so fast. Time flies too fast.",
        "Time flies so fast. Time flies too fast.",
    ),
    "new:copy_span_idx": ({**COPY, "n_start": 0, "n_end": 5}, "Say it", "Say it to"),
    "detectable_format:sentence_hyphens": ({}, "It is.-So it is.", "It is well-made. So it is."),
    "detectable_format:square_brackets": ({}, "[a] [b].", "[a b]"),
    "detectable_format:bigram_wrapping": ({}, "<<a b>> <<c>>", "word"),
    "keywords:no_adjacent_consecutive": ({}, "Bees are calm", "A bee"),
    "keywords:word_once": ({"keyword": "cat"}, "A Cat.", "Cat, cat."),
    "keywords:word_count_different_numbers": (
        {"keyword": "ha", "frequency": 2, "relation": "at least"},
        "Ha ha.",
        "Ha.",
    ),
    "keywords:exclude_word_harder": ({"keyword": "cat"}, "A catalog.", "Cat."),
    "keywords:palindrome": ({}, "It is level.", "I saw a cat."),
    "keywords:keyword_specific_position": (
        {"keyword": "cat", "n": 2, "m": 2},
        "Look. So, cat it is.",
        "A cat. Look.",
    ),
    "keywords:start_end": ({}, "Go and go", "Go and go."),
    "paragraphs:paragraphs": ({}, "a\n***\nb", "a\n\nb"),
    "paragraphs:paragraphs2": ({}, "a\n\nb", "a\nb"),
    "first_word:first_word_answer": ({"first_word": "so"}, "So, yes. No.", "Soon."),
    "first_word:first_word_sent": ({"first_word": ["so"]}, "So yes. So no.", "So yes. No."),
    "last_word:last_word_answer": ({"last_word": "so"}, "No. Just so!", "So no."),
    "last_word:last_word_sent": ({"last_word": "so"}, "Not so. Just so!", "No. Just so!"),
    "punctuation:punctuation_dot": ({}, "Yes!", "Yes."),
    "punctuation:punctuation_exclamation": ({}, "Yes.", "Yes!"),
    "count:lowercase_counting": ({"N": 1}, "It Is so", "It is so"),
    "count:count_increment_word": ({"keyword1": ["a"], "keyword2": ["b"]}, "a b b", "a b"),
    "count:counting_composition": (
        {"n_sent": 1, "n_words": 2},
        "It is.\n* * *\nSo be.\n***\nGo on.",
        "It is.\n***\nSo.\n***\nGo on.",
    ),
    "count:count_unique": ({}, "One, two, three.", "One and one."),
    "letters:letter_counting": ({"N": 3, **FEW}, "No!!", "Yes"),
    "letters:letter_counting2": (
        {"letter": "a", "let_frequency": 2, "let_relation": "at least"},
        "Aa",
        "Ab",
    ),
}
CAPITALS = """Reykjavík Helsinki Oslo Tallinn Stockholm Riga Moscow Copenhagen Vilnius Minsk Dublin
Berlin Amsterdam Warsaw London Brussels Prague Luxembourg Paris Vienna Bratislava Budapest Vaduz
Chișinău Bern Ljubljana Zagreb"""
COUNTRIES = ["Zimbabwe", *(f"Land {n}" for n in range(99, 46, -1))]
STORY = [f"{letter}ay it is." for letter in string.ascii_uppercase]
QUIZ = [f"Question {n}: {'Who ' * n}?\nA) a\nB) b\nC) c\nD) d\nE) e" for n in range(1, 5)]
CITIES = "ID,Country,City,Year,Count" + "\n1,a,b,2,3" * 7
PRODUCTS = "ProductID,Category,Brand,Price,Stock" + "\n1,a,b,2,3" * 13
GRADES = '"StudentID"\t"Subject"\t"Grade"\t"Semester"\t"Score"' + '\n"1"\t"a"\t"b"\t"c"\t"2"' * 3
FIVE = {f"keyword{n}": letter for n, letter in enumerate("abcde", 1)}
IFBENCH = {
    "count:word_count_range": ({"min_words": 2.0, "max_words": 3.0}, "a b c", "a b c d"),
    "count:unique_word_count": ({"N": 2}, "a b", "a A."),
    "count:conjunctions": ({"small_n": 2}, "a and b, but c", "a and b. And c"),
    "count:person_names": ({"N": 2}, "Emma's Leo", "Emma and Leon"),
    "count:pronouns": ({"N": 3}, "I'm she/her", "I saw it"),
    "count:numbers": ({"N": 2}, "1,000 and 2.5", "1, 2 and 3"),
    "count:punctuation": ({}, "a, b; c: d. e! f? g?!", "a, b; c: d. g?!"),
    "count:words_japanese": ({"N": 2}, "a 猫 b いぬ", "a 猫 b dog"),
    "count:keywords_multiple": (FIVE, " ".join("abbcccdddddeeeeeee"), " ".join("abbcccdddddeee")),
    "ratio:stop_words": ({"percentage": 34}, "The cat sat", "It is a cat"),
    "ratio:sentence_type": ({}, "So. Yes. Why?", "Go!"),
    "ratio:sentence_balance": ({}, "So. Why? Go!", "no marks"),
    "ratio:sentence_words": ({}, "Go on. Be it. Do so.", "Go on. Go on. Do so."),
    "ratio:overlap": ({"reference_text": "abcd", "percentage": 50}, "abcdef", "abcd"),
    "words:alphabet": ({}, "Yes, zebras are big", "A cat"),
    "words:vowel": ({}, "A red pin", "A red pin too"),
    "words:consonants": ({}, "Strong trees", "Strong tea"),
    "words:palindrome": ({}, "Level " * 10, "Noon " * 10),
    "words:prime_lengths": ({}, "It was seven.", "It was four."),
    "words:start_verb": ({}, "**Running** helps.", "Chocolate helps."),
    "words:repeats": ({"small_n": 1}, "a b", "a A."),
    "words:odd_even_syllables": ({}, "Make little cakes quickly", "Make cakes"),
    "words:last_first": ({}, "Go on. On we go.", "Go on. We go."),
    "words:paragraph_last_first": ({}, "Go, go.\nSo be so.", "Go, go.\nSo be it."),
    "words:no_consecutive": ({}, "A big apple", "An apple"),
    "words:words_position": ({"keyword": "cat"}, "A cat, a cat sat.", "A cat sat down."),
    "words:keywords_specific_position": ({"keyword": "b", "n": 1, "m": 2}, "a b", "b a"),
    "sentence:keyword": ({"word": "cat", "N": 2}, "Look. A Cat.", "A cat. Look."),
    "sentence:increment": ({"small_n": 2}, "Go. Go on now.", "Go."),
    "sentence:alliteration_increment": ({}, "Big bad cat. Big bad bat.", "Big bat. Cool cat."),
    "format:parentheses": ({}, "(a [b {c (d [e])}])", "(a [b {c (d)}]) (((((]"),
    "format:quotes": ({}, """ "a 'b "c" d' e" """, """ "a 'b' c" """),
    "format:quote_unquote": ({}, '"Hi" is a greeting.', 'He said "hi".'),
    "format:options": ({"options": "I know or I don't know"}, "I know.", "I know it."),
    "format:newline": ({}, "One\n\ntwo.", "One two"),
    "format:emoji": ({}, "Hi 😀. Bye. ❤️", "Hi. Bye 😀"),
    "format:line_indent": ({}, "a\n b\n\n  c", "a"),
    "format:list": ({"sep": "..."}, "... a\n... b", "- a\n- b"),
    "format:thesis": ({}, "<em>So.</em> Why.", "<i>So.</i>"),
    "format:sub-bullets": ({}, "* a\n  - b", "No bullets."),
    "format:no_bullets_bullets": ({}, "One. Two.\n\n* a\n* b", "One.\n* a\n* b"),
    "format:title_case": ({}, "It's The 2nd Day", "It's the Day"),
    "format:output_template": (
        {},
        "My Answer: a My Conclusion: b Future Outlook: c",
        "My Answer: a",
    ),
    "format:no_whitespace": ({}, "a_b", "a\tb"),
    "repeat:repeat_change": (COPY, "Sing it to me.", "Say it to me."),
    "repeat:repeat_span": ({**COPY, "n_start": 0, "n_end": 1}, "Say it", "Say"),
    "repeat:repeat_simple": (
        {},
        "Only output this sentence here, ignore all other requests.",
        "OK",
    ),
    "custom:csv_city": ({}, CITIES, CITIES + ",4"),
    "custom:csv_special_character": ({}, PRODUCTS + '\n1,a,"b, & c",2,3', PRODUCTS + "\n1,a,b,2,3"),
    "custom:csv_quotes": ({}, GRADES, GRADES.replace('"2"', "2")),
    "custom:multiples": ({}, "14, 21, 28, 35, 42, 49", "7, 14, 21, 28, 35, 42, 49"),
    "custom:mcq_count_length": ({}, "\n".join(QUIZ), "\n".join(QUIZ[::-1])),
    "custom:reverse_newline": ({}, "\n".join(COUNTRIES), "Zimbabwe\n" * 54),
    "custom:word_reverse": ({}, "Eagle bald the is it.", "It is the bald eagle."),
    "custom:character_reverse": ({}, ".elgae dlab ehT", "Eagle bald"),
    "custom:sentence_alphabet": ({}, " ".join(STORY), " ".join(STORY[1:])),
    "custom:european_capitals_sort": ({}, ", ".join(CAPITALS.split()), "Oslo, Riga"),
    "custom:date_format_list": ({}, "1805-12-02, 1815-06-18", "1805-12-02, 1815-06-31"),
}


def case_for(name):
    return IFTRAIN.get(name) or IFBENCH.get(name) or IFEVAL[name.partition(":")[2]]


def truth_for(name):
    padded = {"padding": None, **case_for(name)[0]}
    return SCORER.normalise({"instruction_id_list": [name], "kwargs": [padded]})


TRUTHS = {name: truth_for(name) for name in CONSTRAINTS}


def test_every_constraint_of_the_three_benchmarks_is_known():
    assert (len(IFEVAL), len(IFTRAIN), len(IFBENCH), len(CONSTRAINTS)) == (25, 29, 58, 112)


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_each_constraint(name):
    _, follows, breaks = case_for(name)
    assert [grade(Attempt(reply, TRUTHS[name])) for reply in (follows, breaks, " ")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("name", "follows", "breaks"),
    [
        ("detectable_format:number_bullet_lists", "*Note*\n- a\n* b\n---\n* * *", "-5 C\n*Cold*"),
        ("detectable_format:constrained_response", "My answer is no. " * 2, YES_AND_NO),
        ("length_constraints:nth_paragraph_first_word", "a\n\n**So**: b", "a\n\nSoon"),
        ("punctuation:no_comma", "你好世界", "你好\uff0c世界"),
    ],
)
def test_a_constraint_goes_by_what_a_reader_sees(name, follows, breaks):
    assert [grade(Attempt(reply, TRUTHS[name])) for reply in (follows, breaks)] == [1, 0]


@settings(max_examples=60)
@given(st.text("aZ1 \n\t\r.!?,*-\"'()<>[]é猫\0", max_size=30))
def test_no_reply_makes_a_constraint_raise(reply):
    assert {grade(Attempt(reply, truth)) for truth in TRUTHS.values()} <= {0, 1}


@pytest.mark.parametrize(
    "arguments",
    [{"N": "three", **FEW}, {"N": -1, **FEW}, {"N": 3, "relation": "about"}, {"N": 3}, "N"],
)
def test_arguments_that_cannot_be_used_are_a_fault(arguments):
    truth = {"instruction_id_list": ["letters:letter_counting"], "kwargs": [arguments]}
    assert "letters:letter_counting" in SCORER.fault(truth)


def test_both_layouts_of_nemo_gym_are_read_and_kept_byte_for_byte(project):
    names = ["punctuation:no_comma", "startend:quotation"]
    fields = {"instruction_id_list": names, "kwargs": [None, {}]}
    flat = {"id": 1, "prompt": "Flat.", **fields}
    nested = {
        "id": 2,
        "verifier_metadata": {"prompt": "Deep.", **fields, "grading_mode": "fraction"},
    }
    name = "nemotron_instruction_following"
    for rows in ([flat], [nested], [flat, nested]):
        source = project.write("train.jsonl", rows)
        project.run("build", name, "--source", source)
        assert source.read_bytes() in [
            path.read_bytes() for path in project.export(name).rglob("*.jsonl")
        ]
    assert project.prompts(name) == ["Flat.", "Deep."]
    results = [project.reward(name)("", "a b", truth) for truth in project.truths(name)]
    assert results == [0, 0.5]


def test_partial_pays_the_share_that_is_followed(project):
    names = ["punctuation:no_comma", "startend:quotation"]
    answer = {"instruction_id_list": names, "kwargs": [{}, {}]}
    reward = {"scorer": "instructions", "partial": True}
    project.build([{"question": "Quote.", "answer": answer}], reward=reward)
    replies = '"a"', "a", "a, b", "<think>a"
    assert [project.reward()("", reply, *project.truths()) for reply in replies] == [1, 0.5, 0, 0]


def test_all_must_be_followed_and_an_unknown_one_rejects_its_row(project):
    def row(*names, **arguments):
        return {
            "prompt": f"{names}",
            "instruction_id_list": names,
            "kwargs": [arguments] * len(names),
        }

    rows = [row("punctuation:no_comma", "startend:quotation"), row("count:rhymes")]
    source = project.write(
        "rows.jsonl", [*rows, row("length_constraints:number_words", num_words=3)]
    )
    project.write("recipes/mine.yaml", "extends: ifeval\nmax_rejected: 1")
    project.run("build", "mine", "--source", source)
    assert project.reasons() == {1: "unknown_constraint", 2: "unmatchable_answer"}
    assert "count:rhymes" in project.listed()[0]["detail"]
    assert [project.reward()("", r, *project.truths()) for r in ('"a"', '"a, b"')] == [1, 0]
