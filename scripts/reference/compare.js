/** Compares ragproof with what large.py or published.py recorded in a folder: node scripts/reference/compare.js FOLDER [NAME...] */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Encoder } from '../../dist/models/encoder.js';
import { fixture } from '../../test/helpers/files.js';
import { compareGradient, compareImages, compareTexts } from '../../test/models/reference.js';

const [folder, ...given] = process.argv.slice(2);
const recorded = readdirSync(folder, { recursive: true }).flatMap((file) =>
  file.endsWith('.f32') ? [file.slice(0, -4)] : [],
);
const worst = (comparisons) => Math.min(...comparisons.map(({ cosine }) => cosine));

for (const name of given.length > 0 ? given : recorded) {
  const reference = JSON.parse(readFileSync(join(folder, `${name}.json`), 'utf8'));
  reference.gradient.values = relative(fixture('reference'), join(folder, `${name}.f32`));
  const id = name.includes('/') ? `hf-hub:${name}` : `google/${name}`;
  const encoder = await Encoder.load(existsSync(join(folder, name)) ? join(folder, name) : id);
  const images = worst(await compareImages(encoder, reference));
  const texts = worst(await compareTexts(encoder, reference));
  const gradient = worst(await compareGradient(encoder, reference));
  const int8 = worst(await compareImages(encoder, reference, 'int8'));
  const int8Gradient = worst(await compareGradient(encoder, reference, 'int8'));
  encoder[Symbol.dispose]();
  console.log(name, { images, texts, gradient, int8, int8Gradient });
  if (!(images >= 0.9999 && texts >= 0.9999 && gradient >= 0.999)) process.exitCode = 1;
}
