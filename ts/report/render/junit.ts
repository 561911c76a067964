/** A gate's verdicts as JUnit XML, which CI systems show as tests. */
import { plain } from '../plain.js';
import { html } from './markup.js';

export interface Check {
  readonly name: string;
  /** `failure` is a finding, and `error` a check that could not tell. */
  readonly outcome: 'passed' | 'failure' | 'error';
  readonly message: string;
  readonly details?: string | undefined;
}

/** By this a file is known to be ours. */
export const JUNIT_START = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="ragproof"';

export function unfinished(command: string): Check {
  return { name: command, outcome: 'error', message: 'It stopped before its verdict. Its own output says why.' };
}

/** XML has no way to write these. */
function legal(text: string): string {
  return plain(text).replace(/[\ufffe\uffff]/g, '\ufffd');
}

/** In pieces, to be written in order. The `html` template's escapes are XML's too. */
export function* toJunit(command: string, checks: readonly Check[]): Iterable<string> {
  const count = (wanted: Check['outcome']): number => checks.filter(({ outcome }) => outcome === wanted).length;
  const counts = html` tests="${checks.length}" failures="${count('failure')}" errors="${count('error')}"`;
  yield `${JUNIT_START}${counts}>\n${html`<testsuite name="ragproof ${command}"${counts}>`}\n`;
  for (const { name, outcome, message, details } of checks) {
    const text = [message, details ?? []].flat().map(legal).join('\n');
    const body =
      outcome === 'passed'
        ? html`<system-out>${text}</system-out>`
        : html`<${outcome} message="${legal(message)}">${text}</${outcome}>`;
    yield `${html`<testcase classname="ragproof.${command}" name="${legal(name)}">${body}</testcase>`}\n`;
  }
  yield '</testsuite>\n</testsuites>\n';
}
