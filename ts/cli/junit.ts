/** `--junit`, for the gates that have no folder of their own to write it in. */

import { kind, option } from '../base/schema.js';
import type { Check } from '../report/render/junit.js';

export const JUNIT_FLAG = option(kind.path(), {
  argument: '<file>',
  help: 'write the verdicts as JUnit XML too, for a CI system',
});

/** The function that writes the verdicts, if a file is named. */
export async function junitWriter(
  path: string | undefined,
  command: string,
): Promise<((checks: readonly Check[]) => Promise<void>) | undefined> {
  return path === undefined ? undefined : (await import('../report/sheet/file.js')).junitAt(path, command);
}
