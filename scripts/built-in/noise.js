// Makes models/noise.json, the default retriever's threshold for faint noise, from folders of clean photos.
// Usage: node scripts/built-in/noise.js PHOTOS...
import { writeFile } from 'node:fs/promises';
import { DEFAULT_RETRIEVER, Encoder } from '../../dist/models/encoder.js';
import { calibrateDrift } from '../../dist/screen/calibrate.js';
import { DriftMeter } from '../../dist/screen/drift.js';
import { imagesIn } from '../../dist/screen/intake.js';
import { SHIPPED } from '../../dist/screen/noise.js';
import { DEFAULT_RATE } from '../../dist/screen/options.js';

const images = { files: await imagesIn(process.argv.slice(2)), flag: 'PHOTOS' };
const meter = new DriftMeter(await Encoder.load(DEFAULT_RETRIEVER));
const { calibration, scored } = await calibrateDrift(meter, images, DEFAULT_RATE, { onNotice: console.error });
await writeFile(SHIPPED, `${JSON.stringify(calibration, null, 2)}\n`);
console.table(scored.toSorted((one, other) => other.score - one.score).slice(0, 10));
