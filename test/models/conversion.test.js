/** A model whose main branch has only pickled weights, such as openai/clip-vit-base-patch32. */
import test from 'ava';
import { Encoder } from '../../dist/models/encoder.js';
import { fixture } from '../helpers/files.js';
import { useHub } from '../helpers/hub-server.js';
import { contentsOf } from './copies.js';
import { allAgree, compareImages, referenceOf } from './reference.js';

const ID = 'owner/pickled';
const BOT = { title: 'Adding `safetensors` variant of this model', author: 'SFconvertbot' };
const commit = (digit) => String(digit).repeat(40);
const fingerprintOf = async (model, task) => (await Encoder.load(model, task)).fingerprint();
const UNREAD = { name: 'InputError', message: /pickled weights are not read/ };

/** Serves a tiny model with a pickle in place of its safetensors, and gives those. */
async function pickled(t, name = 'tiny-clip') {
  const files = Object.entries(contentsOf(fixture('models', name)));
  const part = (isWeights) => Object.fromEntries(files.filter(([file]) => file.includes('safetensors') === isWeights));
  const { hub } = await useHub(t, ID, { ...part(false), 'pytorch_model.bin': 'a pickle' });
  return { hub, weights: part(true) };
}

for (const name of ['tiny-clip', 'tiny-clip-gelu']) {
  test.serial(
    `${name}: the bot's pull request gives the weights and nothing else, and is kept for offline`,
    async (t) => {
      const { hub, weights } = await pickled(t, name);
      const junk = { 'model.safetensors': 'junk' };
      hub.propose(commit(1), junk, { ...BOT, author: 'stranger' });
      hub.propose(commit(2), junk, { ...BOT, parent: commit(9) });
      hub.propose(commit(3), { ...weights, 'config.json': 'junk' }, BOT);
      const [expected, notices] = [await fingerprintOf(fixture('models', name)), []];
      t.is(await fingerprintOf(ID, { onNotice: (line) => notices.push(line) }), expected);
      t.regex(notices.join('\n'), /only pickled weights.*@3{40}/);
      t.false(hub.requests.some(({ path }) => path.endsWith('.bin')));

      hub.requests.length = 0;
      t.is((await Encoder.load(ID)).commit, hub.commit);
      t.deepEqual(
        hub.requests.map(({ path }) => path),
        [`/api/models/${ID}/revision/main`],
      );
      hub.close();
      t.is(await fingerprintOf(ID), expected);
      process.env.HF_HUB_OFFLINE = '1';
      t.is(await fingerprintOf(`${ID}@${hub.commit}`), expected);
      allAgree(t, await compareImages(await Encoder.load(ID), referenceOf(name)), 0.9999);
    },
  );
}

test.serial(
  "a stranger's, a closed, a stale and another pull request are passed over, unless one is named",
  async (t) => {
    const { hub, weights } = await pickled(t);
    const faults = [{ author: 'stranger' }, { status: 'closed' }, { parent: commit(9) }, { title: 'Better weights' }];
    for (const [place, fault] of faults.entries()) hub.propose(commit(place), weights, { ...BOT, ...fault });
    await t.throwsAsync(Encoder.load(ID), UNREAD);
    t.is((await Encoder.load(`${ID}@refs/pr/1`)).commit, commit(0));
  },
);

test.serial("on a private model, a member's conversion counts", async (t) => {
  const { hub, weights } = await pickled(t);
  hub.private = true;
  hub.propose(commit(1), weights, { ...BOT, author: 'member' });
  t.is(await fingerprintOf(ID), await fingerprintOf(fixture('models', 'tiny-clip')));
});

test.serial('a conversion of an older commit is not used once main has moved', async (t) => {
  const { hub, weights } = await pickled(t);
  hub.propose(commit(1), weights, BOT);
  await Encoder.load(ID);
  hub.push(commit(2), { 'pytorch_model.bin': 'another pickle' });
  await t.throwsAsync(Encoder.load(ID), UNREAD);
});
