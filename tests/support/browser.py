"""Chromium, from the PATH."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from support import PATIENCE, until

# Playwright's own flags already keep it from the network.
FLAGS = ["--disable-gpu", "--disable-quic"]
PRELUDE = """async (module) => {
    Object.assign(window, await import(module), {got: {}, gaps: [], errors: [], states: []});
    window.join = (url, options) => connect(url, {
        onState: (state, cause) => states.push([state, cause?.code ?? null]),
        onError: (error) => errors.push({...error, message: error.message}),
        ...options,
    });
    window.watch = (name, topics, options) => {
        const ids = got[name] = [];
        const onGap = (gap) => gaps.push(gap);
        return hub.subscribe(topics, (event) => ids.push(event.data.Id), {onGap, ...options});
    };
}"""


@contextlib.contextmanager
def chromium():
    """Playwright holds the thread's event loop meanwhile, so this must not outlast a module."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


class Tab:
    """A page that has its own storage, and must throw nothing and break no policy."""

    def __init__(self, browser, **options):
        self.page = browser.new_page(locale="en-US", **options)
        self.page.set_default_timeout(PATIENCE * 1000)
        self.console = []
        self._thrown = []
        self.page.on("pageerror", lambda error: self._thrown.append(error))
        self.page.on("console", lambda message: self.console.append(message.text))

    def script(self, url, module="/fanhub.js"):
        """Opens a page with the client's exports as globals, beside those of PRELUDE."""
        self.page.goto(url)
        self.page.evaluate(PRELUDE, module)
        return self

    def run(self, statements, value=None):
        return self.page.evaluate(f"async (value) => {{ {statements} }}", value)

    def get(self, expression):
        return self.page.evaluate(f"() => ({expression})")

    def until(self, expression):
        return until(lambda: self.get(expression))

    def ids(self, name, count):
        self.until(f"got[{name!r}].length >= {count}")
        # As one text, since Playwright is slow to pass long lists.
        return [int(each) for each in self.get(f"got[{name!r}].join(' ')").split()]

    def close(self):
        self.page.context.close()
        assert self._thrown == []
        assert [line for line in self.console if "Content Security Policy" in line] == []
