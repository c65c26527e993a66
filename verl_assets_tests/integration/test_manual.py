"""Each page of the manual, followed from the top in an empty folder."""

import re
from pathlib import Path

import pytest

from verl_assets.settings import Settings
from verl_assets.stages.build import Build
from verl_assets_tests.places import PROJECT

PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")])
BLOCK = re.compile(r"(?ms)^```(sh|yaml|python)\n(.*?)^```")


@pytest.mark.parametrize(
    "file", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.stem
)
def test_its_commands_run_and_its_recipes_build(project, file):
    names = []
    for language, text in BLOCK.findall(file.read_text()):
        if language == "sh":
            project.spawn("-ec", text, program="/bin/sh")
        elif named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
            project.write(named[1], text)
            names += [named[1]] if language == "yaml" and "defs.yaml" not in named[1] else []
        elif language == "python":
            project.spawn("-c", text, program="python")
        else:
            assert Build.load(project.write("shown.yaml", text), Settings()).recipe.source
    for name in names:
        project.run("build", name)
        assert project.rows(Path(name).stem)


@pytest.mark.parametrize("file", PAGES, ids=lambda p: p.stem)
def test_its_links_lead_somewhere(file):
    for link, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", file.read_text()):
        target = file.parent / link
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
