import test from 'ava';

/** `test` where the thing is at hand. Without it, tests fail in CI and are skipped aloud elsewhere. */
export function testWith(available, what) {
  if (available) return test.serial;
  if (process.env.CI) return (title) => test(title, (t) => t.fail(`${what} is missing`));
  return (title, body) => test.skip(`${title} (skipped: ${what} is missing)`, body);
}
