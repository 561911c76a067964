import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];
const FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
];

const onPath = (process.env.PATH ?? '').split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));

/** The browser named by $CHROMIUM, or else one on the PATH. Undefined when there is none. */
export const chromiumPath = process.env.CHROMIUM || onPath.find((path) => existsSync(path));

/**
 * Opens `file` and returns what `body(page, requests)` does. `requests` collects every URL that the page
 * asks for besides itself and `data:` URIs. None of them is let through.
 */
export async function withPage(file, body) {
  const url = pathToFileURL(file).href;
  const browser = await chromium.launch({ executablePath: chromiumPath, args: FLAGS });
  try {
    const page = await browser.newPage();
    const requests = [];
    const foreign = (address) => address !== url && !address.startsWith('data:');
    page.on('request', (request) => foreign(request.url()) && requests.push(request.url()));
    await page.route('**/*', (route) => (foreign(route.request().url()) ? route.abort() : route.continue()));
    await page.goto(url);
    return await body(page, requests);
  } finally {
    await browser.close();
  }
}
