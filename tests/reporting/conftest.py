import shutil

import numpy as np
import pandas as pd
import pytest

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
UNSAFE_NAMES = [
    '<img src=x onerror="window.ran=1">',
    "</script><script>window.ran=1</script>",
    "$$\\alpha$$ [bold]x[/] @x{0} {{ 7*7 }}",
    "\x1b[31mred\x1b]0;title\x07",
    "平均気温 " + "long" * 40,
]


@pytest.fixture(scope="session")
def unsafe_table():
    """Return X and y with column names and class labels from `UNSAFE_NAMES`. Every column is informative."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, len(UNSAFE_NAMES))), columns=UNSAFE_NAMES)
    return X, np.where(X.sum(axis=1) > 0, UNSAFE_NAMES[0], UNSAFE_NAMES[3])


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """Yield a browser page. On teardown, assert no console errors, warnings or injected script execution."""
    page = browser.new_page()
    errors = []
    page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
    page.on("pageerror", errors.append)
    yield page
    assert not any(frame.evaluate("window.ran") for frame in page.frames)
    page.close()
    assert not errors
