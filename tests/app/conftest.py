import shutil

import pytest
from playwright.sync_api import sync_playwright

from browser import Page, Server, launch


@pytest.fixture
def serve(project):
    """Start servers in the project's folder, by default on its config."""
    servers = []

    def start(*arguments):
        servers.append(Server(*(arguments or [project.save()]), cwd=project.folder))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def visit():
    """Open pages, and then insist that none raised an error or fetched from elsewhere."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is missing")
    with sync_playwright() as playwright:
        browser, pages = launch(playwright), []

        def opened(server):
            pages.append(Page(browser, server.url))
            return pages[-1]

        yield opened
        browser.close()
    assert not [error for page in pages for error in page.errors]
