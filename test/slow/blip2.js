// scripts/serve_blip2.py on a tiny random checkpoint. Run it with `.ci/slow blip2`.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { openVisionLanguageModel } from '../../dist/models/vlm/open.js';
import { root, scratch } from '../helpers/files.js';
import { photo, python, startServer } from './real-server.js';

const folder = scratch();
execFileSync(python, ['scripts/reference/tiny_blip2.py', folder], { cwd: root });
const cases = JSON.parse(readFileSync(join(folder, 'answers.json'), 'utf8'));
const url = await startServer(['scripts/serve_blip2.py', folder, '--device', 'cpu'], '/v1/models');
const model = await openVisionLanguageModel({ model: url, flag: '--generator' });
const cat = await photo('cat.jpg');

test("the answers are transformers' own", async () => {
  assert.equal(new Set(cases.map(({ answer }) => answer)).size, cases.length);
  for (const { photo: name, text, maxTokens, answer } of cases) {
    assert.deepEqual(await model.ask({ parts: [await photo(name), { text }], maxTokens }), { text: answer });
  }
});

test('a control token in a passage breaks nothing', async () => {
  assert.notEqual((await model.ask({ parts: [cat, { text: 'An <image> tag.' }], maxTokens: 4 })).text, null);
});

test('a second image is refused, not dropped', async () => {
  const message = /more images than the server takes \(HTTP 400: BLIP-2 takes exactly one image/;
  await assert.rejects(model.ask({ parts: [cat, cat, { text: 'Same?' }], maxTokens: 4 }), { message });
});
