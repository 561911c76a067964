/** Times models in turn, on one thread: node scripts/reference/timing.js MODEL... Prints median CPU milliseconds. */
import { Scope } from '../../dist/base/scope.js';
import { readPixels } from '../../dist/image/pixels.js';
import { Encoder } from '../../dist/models/encoder.js';
import { PRECISIONS } from '../../dist/models/tower.js';
import { setThreads } from '../../dist/native/machine.js';
import { Tensor } from '../../dist/native/tensor.js';
import { fixture } from '../../test/helpers/files.js';

const ROUNDS = 9;

setThreads(1);
const encoders = await Promise.all(process.argv.slice(2).map((model) => Encoder.load(model)));
const pixels = await readPixels(fixture('images', 'wide.jpg'));

const JOBS = {
  picture: (encoder, precision) => encoder.embedPixels([pixels], precision),
  text: (encoder, precision) => encoder.embedTokens([encoder.tokenize('a photo of a cat')], precision),
  async step(encoder, precision) {
    const [scope, length] = [new Scope(), encoder.architecture.dimensions];
    const seed = Float32Array.from({ length }, (_, index) => Math.sin(index));
    const pass = await (await encoder.imageStage(precision))([pixels], scope);
    await pass.pullBack([{ item: 0, tensor: scope.own(await Tensor.of(seed, [1, length])) }]);
    scope[Symbol.dispose]();
  },
};

for (const precision of PRECISIONS) {
  for (const [name, job] of Object.entries(JOBS)) {
    const times = encoders.map(() => []);
    for (let round = 0; round <= ROUNDS; round++) {
      for (const [index, encoder] of encoders.entries()) {
        const before = process.cpuUsage();
        await job(encoder, precision);
        const { user, system } = process.cpuUsage(before);
        // The first round loads the weights.
        if (round > 0) times[index].push((user + system) / 1000);
      }
    }
    console.log(precision, name, ...times.map((each) => Math.round(each.sort((a, b) => a - b)[(ROUNDS - 1) / 2])));
  }
}
