/** Rows that the fixtures of contract.test.js do not have. */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { contentOf } from '../../../dist/rag/stores/layout.js';
import { fixture } from '../../helpers/files.js';

const bytes = readFileSync(fixture('stores', 'images', '1.png'));
const base64 = bytes.toString('base64');
const node = (fields) => ({ _node_content: JSON.stringify(fields) });
const TEMPLATES = { metadata_template: '{key}={value}', text_template: '{content} [{metadata_str}]' };

test('an image is found however a row holds it, and is never taken for a text', (t) => {
  for (const [fields, image] of [
    [{ page_content: base64 }, bytes],
    [{ text: `data:image/png;base64,${base64}` }, bytes],
    [{ document: base64.replace(/.{76}/g, '$&\n') }, bytes],
    [{ image: { bytes: bytes, path: 'a.png' } }, bytes],
    [{ image: { bytes: null, path: 'a.png' } }, 'a.png'],
    [{ metadata: { Image_Path: 'a' } }, 'a'],
    [{ metadata: { source: 'a.JPG' } }, 'a.JPG'],
    [node({ image: base64, image_path: 'a.png' }), bytes],
    [node({ image_resource: { path: 'a.png' } }), 'a.png'],
  ])
    t.deepEqual(contentOf(fields, {}), { text: '', image });
  t.deepEqual(contentOf({ text: base64 }, { textColumn: 'text', imageColumn: 'none' }), { text: '', image: undefined });
  for (const text of ['GIF89a is a format', 'R0lGODlh', 'a'.repeat(300)])
    t.deepEqual(contentOf({ text, metadata: { source: 'a.pdf' } }, {}), { text, image: undefined });
});

test("a node's text is what LlamaIndex embeds, unless a flag names the bare one", (t) => {
  const metadata = { file_path: '{content}.png', tags: ['a', null], size: { new: true }, hidden: 1 };
  const more = { metadata, metadata_seperator: '; ', excluded_embed_metadata_keys: ['hidden'] };
  const fields = { ...metadata, ...node({ text: 'Tea', ...TEMPLATES, ...more }) };
  const text = "Tea [file_path={content}.png; tags=['a', None]; size={'new': True}]";
  t.deepEqual(contentOf(fields, {}), { text, image: undefined });
  t.is(contentOf(fields, { textColumn: 'text' }).text, 'Tea');
  t.is(contentOf(node({ text: 'Tea', ...TEMPLATES, metadata: {} }), {}).text, 'Tea');
});
