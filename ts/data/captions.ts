import { pacer } from '../base/pace.js';
import { lines } from '../store/text.js';
import { extensionOf } from './file-records.js';
import type { Layout } from './layout.js';
import { Problems } from './problems.js';
import { readRecords } from './records.js';
import { readUtf8 } from './source.js';

const LAYOUT: Layout = {
  what: 'caption file',
  fields: { captions: [], text: ['caption', 'sentence', 'description'] },
  required: [['text', 'captions']],
  containers: ['annotations', 'captions'],
};

/** Reads a bank of captions, in the file's order. Empty ones are left out. */
export async function readCaptions(file: string): Promise<string[]> {
  const problems = new Problems(file);
  const captions = extensionOf(file) === '.txt' ? await fromLines(file) : await fromRecords(file, problems);
  problems.throwIfAny();
  if (captions.length === 0) throw problems.fatal(undefined, 'no captions found. Add some, or name another file.');
  return captions;
}

async function fromLines(file: string): Promise<string[]> {
  const captions: string[] = [];
  const pace = pacer();
  for (const { content } of lines(await readUtf8(file, LAYOUT.what, 'line'))) {
    const caption = content.toString().trim();
    if (caption !== '') captions.push(caption);
    await pace();
  }
  return captions;
}

async function fromRecords(file: string, problems: Problems): Promise<string[]> {
  const captions: string[] = [];
  for await (const record of readRecords(file, LAYOUT, problems)) {
    if (!record.has('captions') && !record.has('text')) record.complainAbsent('caption');
    const several = record.list('captions', '|');
    for (const caption of several.length > 0 ? several : record.list('text')) captions.push(caption);
  }
  return captions;
}
