"""report.html in a real browser."""

import io
import shlex

import numpy as np
import pytest
from PIL import Image

from verl_assets_tests import clips
from verl_assets_tests.integration.pages import HOSTILE, photograph
from verl_assets_tests.places import FIXTURES
from verl_assets_tests.project import sums

WIDTHS = pytest.mark.parametrize("width", [1400, 360])
BAKER = "A baker packs 48 rolls into bags of 6 and sells every bag before noon. How many are sold?"
REWORDED = "Before noon, a baker sold 48 rolls that were packed 6 to a bag. How many bags was that?"
ARABIC = "ما هو مجموع 3 و 4؟"


def open_report(page, project, width=1400, name="mine"):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((project.export(name) / "report.html").as_uri())


def group(page, reason):
    return page.locator(f".group[data-reason={reason}]")


def test_it_shows_users_text_as_text_and_fetches_nothing(project, page):
    picture = str(FIXTURES / "images/red.png")
    rows = [
        {"question": f"<image>{HOSTILE} {n}", "answer": HOSTILE, "file": picture} for n in range(3)
    ]
    rows += [{"question": HOSTILE, "answer": "1", "file": picture}]
    project.build(
        rows, images="file", reward={"scorer": "exact"}, max_rejected=0.5, description=HOSTILE
    )
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := (project.export() / "report.html").as_uri())
    assert page.title().startswith("mine ")
    assert [url for url in asked if not url.startswith("data:")] == [address]
    assert page.locator("#funnel dd").all_inner_texts() == ["3", "4", "0", "0", "1", "0"]
    assert "3 tested" in page.inner_text("#audit")
    assert HOSTILE in page.locator(".sample").first.inner_text()
    assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 3
    group(page, "media_mismatch").locator("summary").click()
    assert HOSTILE in group(page, "media_mismatch").locator("pre").first.inner_text()


@WIDTHS
def test_a_reader_finds_rows_beside_their_matches_and_decides_a_suspect(project, page, width):
    long = "Tell me, " + "please, " * 200 + "the very last word."
    extra = [
        (REWORDED, "8"),
        (long, ""),
        (ARABIC, "7"),
        ("What is 6 times 7?", "Six sevens.#### 41"),
    ]
    rows = sums(30) + sums(1, 3) + [{"question": q, "answer": a} for q, a in extra]
    for row in rows:
        row["answer"] = row["answer"] if "#" in row["answer"] else f"#### {row['answer']}"
    project.write("d/train.jsonl", rows)
    project.write("d/test.jsonl", [{"question": BAKER, "answer": "#### 8"}])
    said = ["#### 42", "So #### 42", "Thus\n#### 42", "Hence #### 42", "I guess #### 40"]
    replies = [("What is 6 times 7?", reply) for reply in said] + [(ARABIC, "It is $7.")]
    project.write("dump.jsonl", [{"input": q, "output": reply} for q, reply in replies])
    project.build(
        project.root / "d",
        reward={"extract": "hash_number"},
        curate={"leaks": "drop", "duplicates": "drop"},
        replies={"path": "../dump.jsonl"},
        max_rejected=0.1,
    )
    open_report(page, project, width)
    assert "train was compared with test" in page.inner_text("#leaks")
    assert page.inner_text("#launch code").startswith("verl-assets launch ")
    for summary in page.locator("summary").all():
        summary.click()
    photograph(page, f"report-{width}", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    text = page.inner_text("body")
    assert long in text
    assert "It is $7." in page.locator("summary").last.inner_text()
    assert "`" not in text
    assert "leak_paraphrase" not in text

    own, match = group(page, "leak_paraphrase").locator(".sides > div").all()
    assert (REWORDED in own.inner_text(), BAKER in match.inner_text()) == (True, True)
    assert (own.bounding_box()["y"] == match.bounding_box()["y"]) == (width > 1000)
    assert "train row 3" in group(page, "duplicate").locator(".match").inner_text()

    page.fill("#search", "LAST word")
    assert page.locator(".group .row:visible b").all_inner_texts() == ["train row 32"]
    page.fill("#search", "")
    page.select_option("#reason", "suspect")
    [suspect] = page.locator(".group .row:visible").all()
    for words in ("What is 6 times 7?", "Six sevens.", "So #### 42", "I guess #### 40"):
        assert words in suspect.inner_text()
    page.context.grant_permissions(["clipboard-read"])
    suspect.locator("button").first.click()
    project.run(*shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:])
    project.run("build", "mine")
    open_report(page, project, width)
    assert (project.truths()[-1], group(page, "suspect").count()) == ("42", 0)
    assert "1 corrected" in page.inner_text("#labels")


def test_a_finding_opens_to_its_row_and_a_cut_list_links_to_its_file(project, page):
    project.build(sums(80) + sums(1, 70), source={"where": "answer | int > 120"})
    open_report(page, project)
    group(page, "duplicate").locator("summary").click()
    own, match = group(page, "duplicate").locator(".sides > div").all_inner_texts()
    assert ("70 plus 70" in own, "train row 70" in match) == (True, True)
    assert "The first 50 of 61" in group(page, "filtered").inner_text()
    link = group(page, "filtered").locator(".cut a").evaluate("link => link.href")
    assert link == (project.export() / "rejected.jsonl").as_uri()


@WIDTHS
def test_samples_show_what_the_trainer_sees(project, page, width):
    call = {
        "type": "function",
        "function": {"name": "say", "arguments": {"text": "la " * 999 + "end"}},
    }
    messages = [
        {"role": "user", "content": ARABIC},
        {"role": "assistant", "content": "A bad start.", "weight": 0},
        {"role": "user", "content": "Again."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
    ]
    schema = {"name": "say", "description": "Says it aloud.", "parameters": {"type": "object"}}
    rows = [{"messages": messages, "tools": [{"type": "function", "function": schema}]}]
    project.build(rows, prompt={"messages": "messages"}, reward=None, sft={})
    open_report(page, project, width)
    photograph(page, f"report-dialogue-{width}", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "Says it aloud." in page.inner_text(".sample")
    assert page.locator(".masked").all_inner_texts() == ["A bad start."]
    assert "la end" in page.inner_text(".trained")
    direction = "text => getComputedStyle(text).direction"
    assert page.locator(".sample pre", has_text=ARABIC).evaluate(direction) == "rtl"

    sides = {s: [*messages[2:3], {"role": "assistant", "content": s}] for s in ("good", "bad")}
    keys = {"prompt": [], "reward": None, "preference": {"chosen": "good", "rejected": "bad"}}
    project.build([sides], **keys)
    open_report(page, project, width)
    titles = ["user", "assistant (chosen)", "assistant (rejected)"]
    assert page.locator(".sample dt").all_inner_texts() == titles


def test_samples_are_distinct_and_come_from_every_part(project, page):
    project.build(sums(3), name="few", repeat=8)
    open_report(page, project, name="few")
    assert page.locator(".sample h3").all_inner_texts() == [f"train row {n}" for n in range(3)]
    assert group(page, "duplicate").count() == 0
    project.build(sums(200, 10), name="many")
    project.write("recipes/mine.yaml", "mix: {parts: [many, few]}")
    project.run("build", "mine")
    open_report(page, project)
    origins = page.locator(".sample .quiet").all_inner_texts()
    assert {origin.split()[-1] for origin in origins} == {"many", "few"}
    assert len(set(origins)) == len(origins)


def test_a_16_bit_image_and_a_long_answer_can_be_read(project, page):
    ramp = np.tile(np.linspace(20_000, 60_000, 64).astype(np.uint16), (64, 1))
    Image.fromarray(ramp).save(project.root / "deep.png")
    answer = "the United Kingdom of Great Britain"
    rows = [{"question": "<image>Where?", "answer": answer, "file": "deep.png"}]
    project.build(rows, images="file", reward={"scorer": "exact"})
    open_report(page, project, 360)
    shown = Image.open(io.BytesIO(page.locator("img").screenshot())).convert("L")
    assert shown.getpixel((5, 30)) < 60 < 200 < shown.getpixel((60, 30))
    label = page.locator(".bars th", has_text=answer)
    assert label.evaluate("cell => cell.scrollWidth <= cell.clientWidth")


@pytest.mark.parametrize("tag", ["video", "audio"])
def test_it_plays_a_sample_from_the_top_and_from_the_version(project, page, tag):
    film = clips.video(container="webm", codec="libvpx")
    file = project.write(*{"video": ("a.webm", film), "audio": ("a.wav", clips.tone())}[tag])
    rows = [{**row, "clip": file.name} for row in sums(1)]
    project.build(rows, prompt=f"<{tag}>{{{{ question }}}}", **{f"{tag}s": "clip"})
    for folder in (project.export(), project.version()):
        page.goto((folder / "report.html").as_uri())
        page.click("h1")  # a browser plays nothing before the user has acted
        page.locator(tag).evaluate("clip => clip.play()")
        page.wait_for_function(f"() => document.querySelector('{tag}').currentTime > 0")
