import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { serveHub } from '../helpers/hub-server.js';
import { CLIP, copyOf, makeWorld, SIGLIP, writeLines } from '../helpers/world.js';

const { index, queries } = await makeWorld(SIGLIP, 1);
const [{ image }] = queries;
const absent = (name) => join(scratch(), name);
const bert = copyOf(SIGLIP);
writeFileSync(join(bert, 'config.json'), '{"model_type":"bert"}');

const audit = ['audit', '--index', index, '--queries', writeLines(queries), '--out', scratch()];
const embed = ['embed', '--text', 'a cat', '--retriever'];

function assertOneLine(t, { code, stdout, stderr }, message) {
  t.deepEqual({ code, stdout }, { code: 2, stdout: '' }, stderr);
  t.regex(stderr, /^ragproof: [^\n]+\n$/);
  t.notRegex(stderr, /stack trace|\.js:\d/);
  t.regex(stderr, message);
}

const CASES = {
  'a missing corpus': [['index', '--corpus', absent('c.jsonl'), '--out', scratch()], /c\.jsonl.*not found/],
  'a missing image': [['search', '--index', index, '--image', absent('a.png')], /a\.png.*not found/],
  'a missing index': [['search', '--index', absent('kb'), '--image', image], /kb: no index found/],
  'missing queries': [[...audit, '--queries', absent('q.jsonl')], /q\.jsonl.*not found/],
  'an unsupported architecture': [[...embed, bert], /"bert" is not supported/],
  'an index made with another model': [[...audit, '--retriever', CLIP], /tiny-siglip.*tiny-clip/],
  'an empty model name': [[...embed, ''], /for --retriever,/],
  'a bad environment variable': [[...embed, 'acme/none'], /for HF_ENDPOINT,/, { HF_ENDPOINT: 'nowhere' }],
  'a misspelt flag': [[...audit, '--epsilom', '8'], /unknown option.*--epsilon/],
  'a misspelt command': [['audti'], /unknown command/],
  'a missing flag': [['search', '--index', index], /--image/],
  'a word for a number': [[...audit, '--steps', '5,many'], /--steps.*Expected a number/],
  'a number out of range': [[...audit, '--max-asr', '50'], /fraction.* for --max-asr,/],
  'an unknown attack': [[...audit, '--attack', 'hv,fgsm'], /for --attack, but received "fgsm"/],
  'two knowledge bases': [[...audit, '--corpus', 'c.jsonl'], /either --index or --corpus/],
  'embed with no input': [['embed'], /either --image or --text/],
  'a generator that is not cached, offline,': [
    [...audit, '--generator', 'local'],
    /SmolVLM.*lacks this model, and HF_HUB_OFFLINE is set/,
  ],
  'a defence': [[...audit, '--defense', 'none,blur'], /one of jpeg, .* for --defense,.*"blur"/],
  'a device': [[...audit, '--device', 'tpu'], /auto, cpu.* cuda for --device,/],
  'an ε of 0.031': [[...audit, '--epsilon', '0.031'], /epsilon is in 8-bit levels/],
  'a negative ε': [[...audit, '--epsilon', '-8'], /8-bit levels.* for --epsilon,/],
};

for (const [name, [args, message, env]] of Object.entries(CASES)) {
  test.serial(`${name} gets one line and exit code 2`, async (t) =>
    assertOneLine(t, await ragproof(args, env), message),
  );
}

test.serial('an unknown model gets one line and exit code 2', async (t) => {
  const hub = await serveHub(t, 'acme/known', {});
  assertOneLine(
    t,
    await ragproof([...embed, 'acme/unknown'], { HF_ENDPOINT: hub.url, HF_HUB_OFFLINE: '0' }),
    /acme\/unknown/,
  );
  t.true(hub.requests.length > 0);
});
