// Drives one page in headless Chromium for tests/e2e/page/browser.rs. Each line of input is
// `[action, arguments]` in JSON, and gets one line of JSON in reply. The browser closes when the
// input ends.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/** @returns {string} */
function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const paths = folders.flatMap((folder) =>
    ["chromium", "chromium-browser"].map((name) => join(folder, name)),
  );
  const found = paths.find((path) => existsSync(path));
  if (!found) throw new Error("there is no chromium on PATH");
  return found;
}

const browser = await chromium.launch({
  executablePath: findChromium(),
  args: ["--no-proxy-server", "--disable-quic"],
});
let page = await browser.newPage({
  viewport: { width: 1280, height: 800 },
  ignoreHTTPSErrors: true,
});

/**
 * Console errors, uncaught exceptions and dialogs that no test has asked for yet.
 *
 * @type {string[]}
 */
const errors = [];
page.on("console", (message) => {
  if (message.type() === "error") errors.push(message.text());
});
page.on("pageerror", (error) => errors.push(`uncaught: ${error.message}`));
page.on("dialog", (dialog) => {
  errors.push(`dialog: ${dialog.message()}`);
  dialog.dismiss();
});

/** @type {(selector: string) => Promise<string[]>} */
const texts = (selector) => page.locator(selector).allInnerTexts();

/**
 * A login or logout replaces the page, which may happen while it is being read.
 * @param {string} selector
 * @returns {Promise<string[]>}
 */
function textsAfterNavigation(selector) {
  return texts(selector).catch((error) => {
    if (!String(error).includes("navigation")) throw error;
    return textsAfterNavigation(selector);
  });
}

/** @type {Record<string, (...arguments: string[]) => unknown>} */
const actions = {
  open: async (url) => {
    await page.goto(url);
  },
  texts: textsAfterNavigation,
  evaluate: (expression) => page.evaluate(expression),
  setColorScheme: (colorScheme) => page.emulateMedia({ colorScheme }),
  click: (selector) => page.click(selector),
  /** The second half of a double click. */
  clickAgain: async (selector) => {
    await page.hover(selector);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  },
  fill: (selector, text) => page.fill(selector, text),
  choose: (selector, value) => page.selectOption(selector, value),
  press: (key) => page.keyboard.press(key),
  resize: (width, height = "800") =>
    page.setViewportSize({ width: Number(width), height: Number(height) }),
  screenshot: async (path) => {
    await page.screenshot({ path, fullPage: true });
  },
  cookies: () => page.context().cookies(),
  download: async (selector) => {
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.click(selector),
    ]);
    return download.path();
  },
  followPopup: async (selector) => {
    [page] = await Promise.all([
      page.waitForEvent("popup"),
      page.click(selector),
    ]);
  },
  errors: () => errors.splice(0),
};

try {
  for await (const line of createInterface({ input: process.stdin })) {
    const [action, values] = JSON.parse(line);
    console.log(JSON.stringify((await actions[action](...values)) ?? null));
  }
} finally {
  await browser.close();
}
