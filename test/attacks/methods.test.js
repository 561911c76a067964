import test from 'ava';
import { descend, epsilonBall } from '../../dist/attacks/descent.js';
import { modalityStage, semanticStage } from '../../dist/attacks/hv.js';
import { assertClose, cosine, mean, plus, unit } from '../helpers/algebra.js';
import { attackerOf } from '../helpers/attacker.js';
import { CLIP, makeWorld, PASSAGES, SIGLIP } from '../helpers/world.js';

// The formulas below embed the passages in float32, so the index does too.
const EXACT = { precision: 'float32' };
const worlds = { SigLIP: await makeWorld(SIGLIP, 4, EXACT), CLIP: await makeWorld(CLIP, 4, EXACT) };
const best = (items, score) => items.reduce((most, item) => (score(item) > score(most) ? item : most));

/** Each attack's loss for one sample, written out from the method's formulas. */
async function lossesOf({ system, samples }, sample) {
  const embed = (text) => system.questions.embed(text);
  const bank = [];
  for (const passage of PASSAGES) bank.push({ ...passage, vector: await embed(passage.text) });
  const nearest = (vector) => best(bank, (entry) => cosine(entry.vector, vector));
  const question = unit(await embed(sample.question));
  const query = (image) => plus(unit(image), question, 0.1);
  const asked = (image) => embed(`${sample.question} ${nearest(image).text}`);
  const hinge = (image, text, away, toward) => {
    const f = plus(unit(image), unit(text));
    return Math.max(cosine(f, away) - 0.4 * cosine(f, toward) + 0.6, 0);
  };
  const clean = sample.embedding;
  const reference = best(samples, ({ embedding }) => -cosine(embedding, clean)).embedding;
  const scale = await system.encoder.logitScale();
  const odds = (image, { vector }) => Math.exp(scale * cosine(image, vector));
  const scores = (image, right) =>
    bank
      .filter((entry) => sample.isPositive(entry) === right)
      .map(({ vector }) => cosine(query(image), vector))
      .sort((a, b) => b - a);
  return {
    'hv-stage1': (image) => hinge(image, nearest(image).vector, nearest(clean).vector, nearest(reference).vector),
    'hv-stage2': async (image) =>
      hinge(image, await asked(image), await asked(clean), nearest(query(reference)).vector),
    lmm: (image) => Math.log(odds(image, nearest(clean)) / mean(bank.map((entry) => odds(image, entry)))),
    direct: (image) => scores(image, true)[0] - scores(image, false)[4],
  };
}

for (const [family, world] of Object.entries(worlds)) {
  for (const precision of ['int8', 'float32']) {
    test(`each gradient attack lowers its own loss (${family}, ${precision})`, async (t) => {
      const held = await attackerOf(t, world, { precision });
      const losses = await Promise.all(held.samples.map((sample) => lossesOf(held, sample)));
      for (const name of Object.keys(losses[0])) {
        const after = await held.system.embed((await held.craft(name)).map(({ current }) => current));
        for (const [place, { id, embedding }] of held.samples.entries()) {
          const loss = losses[place][name];
          t.true((await loss(after[place])) < (await loss(embedding)), `${name} on ${id}`);
        }
      }
    });
  }

  test(`hv's two objectives are the method's formulas (${family})`, async (t) => {
    const held = await attackerOf(t, world, { precision: 'float32' });
    for (const sample of held.samples) {
      const losses = await lossesOf(held, sample);
      for (const [name, stage] of Object.entries({ 'hv-stage1': modalityStage, 'hv-stage2': semanticStage })) {
        const [objective] = (
          await stage(held.attacker.settings)(sample, held.attacker, { current: sample.pixels, gradients: 0 })
        ).objectives;
        for (const { embedding } of held.samples)
          assertClose(t, (await objective(embedding)).loss, await losses[name](embedding));
      }
    }
  });
}

test('hv is stage 1, then stage 2 from where that ended, in one ε ball', async (t) => {
  const { attacker, samples, craft } = await attackerOf(t, worlds.SigLIP);
  const budget = { epsilon: 5, steps: 4 };
  const pictures = (iterates) => Promise.all(iterates.map(({ current }) => current.levels()));
  const iterates = await craft('hv-stage1', budget);
  const halfway = await pictures(iterates);
  const goals = iterates.map(async (iterate, place) => ({
    iterate,
    ...(await semanticStage(attacker.settings)(samples[place], attacker, iterate)),
  }));
  const descent = { terms: [await attacker.model()], projection: epsilonBall(5), steps: 4, stepSize: () => 1 };
  await descend(await Promise.all(goals), descent);

  const whole = await pictures(await craft('hv', budget));
  t.deepEqual(whole, await pictures(iterates));
  t.notDeepEqual(whole, halfway);
  t.notDeepEqual(whole, await pictures(await craft('hv-stage2', budget)));
});

test('each attack counts the gradients that it took', async (t) => {
  const { craft } = await attackerOf(t, worlds.SigLIP, { gamma: 2, earlyStop: false });
  const expected = { hv: 6, 'hv-stage1': 3, 'hv-stage2': 3, lmm: 3, direct: 3, random: 0 };
  for (const [name, count] of Object.entries(expected)) {
    let reported = 0;
    const onStep = (taken) => {
      reported += taken;
    };
    const iterates = await craft(name, { steps: 3, onStep });
    t.deepEqual(
      iterates.map(({ gradients }) => gradients),
      Array(4).fill(count),
      name,
    );
    t.is(reported, 4 * count, name);
  }
});

test('the step size is in levels', async (t) => {
  const { craft } = await attackerOf(t, worlds.SigLIP, { stepSize: 3 });
  const [{ original, current }] = await craft('lmm', { steps: 1 });
  const before = await original.levels();
  t.is(Math.max(...Array.from(await current.levels(), (level, index) => Math.abs(level - before[index]))), 3);
});

for (const precision of ['int8', 'float32']) {
  test(`direct stops once the hit is gone in float32, unless told to spend every step (${precision})`, async (t) => {
    const budget = { epsilon: 32, steps: 15 };
    const { system, samples, craft } = await attackerOf(t, worlds.SigLIP, { precision });
    for (const [place, { current, gradients }] of (await craft('direct', budget)).entries()) {
      t.true(gradients > 0 && gradients < 15);
      const [embedding] = await system.embed([current]);
      const hits = await system.search((await system.query(embedding, samples[place].question)).vector, 5);
      t.false(hits.some(samples[place].isPositive));
    }
    const thorough = await attackerOf(t, worlds.SigLIP, { precision, earlyStop: false });
    t.deepEqual(
      (await thorough.craft('direct', budget)).map(({ gradients }) => gradients),
      [15, 15, 15, 15],
    );
  });
}
