import shutil

import pytest
from playwright.sync_api import sync_playwright

from verl_assets_tests.hdfs import hdfs  # noqa: F401
from verl_assets_tests.s3 import s3  # noqa: F401

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture
def page():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_QUIET, _LOOPBACK])
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(90_000)
        yield page
        browser.close()
