import ast
from collections import Counter

from verl_assets_tests.places import PROJECT

PACKAGE = PROJECT / "verl_assets"
RUN_BY_THE_TRAINER = (
    "shipped/",
    "formats/shipped/",
    "trainer/tools/shipped/",
    "rehearsal/worker/",
    "trainer/joint_reward",
)


def imports(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    return names + [node.module for node in nodes if isinstance(node, ast.ImportFrom)]


def importers(*prefixes):
    """The parts of the package that import any of the modules."""
    return {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for path in PACKAGE.rglob("*.py")
        if any(f"{name}.".startswith(prefixes) for name in imports(path))
        and not str(path.relative_to(PACKAGE)).startswith(RUN_BY_THE_TRAINER)
    }


def test_only_orchestration_imports_dagster_and_only_its_public_modules():
    assert importers("dagster.") == {"orchestration", "definitions"}
    assert not importers("dagster._")


def test_verl_is_never_imported():
    assert not importers("verl.")


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in PACKAGE.rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
