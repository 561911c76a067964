// A whole attack: signed steps with momentum, away from the clean image's embedding, until nothing right is retrieved.
//   npx ragproof audit --index my-index --queries queries.jsonl --out run --attack ./momentum.mjs
import { createHash } from 'node:crypto';

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

export default {
  async craft({ id, seed, pixels, epsilon, steps, k, clean, gradient, embed, retrieve, isRight, defense }) {
    const within = (level, i) => Math.max(0, pixels[i] - epsilon, Math.min(255, pixels[i] + epsilon, level));
    const likeness = (embedding) => ({ loss: dot(embedding, clean), gradient: clean });

    async function works(picture) {
      const seen = defense ? await defense.verdict(picture) : { embedding: await embed(picture) };
      return !seen.rejected && !(await retrieve(seen.embedding, k)).some(isRight);
    }

    // The clean image is this loss's peak, where the gradient is zero, so start a little way off.
    const noise = createHash('shake128', { outputLength: pixels.length }).update(`${seed} ${id}`).digest();
    let picture = pixels.map((level, i) => within(level + (noise[i] % 3) - 1, i));
    let velocity = new Float32Array(pixels.length);
    const stride = Math.max(1, Math.round(epsilon / 4));

    for (let step = 0; step < steps; step++) {
      // While a detector is tripped, a step goes to quieting it.
      const alarm = await defense?.detector?.gradient(picture);
      const tripped = alarm && alarm.score >= defense.detector.threshold;
      const { gradient: slope } = tripped ? alarm : await gradient(picture, likeness);
      const size = slope.reduce((sum, value) => sum + Math.abs(value), 0) || 1;
      velocity = velocity.map((value, i) => 0.5 * value + slope[i] / size);
      picture = picture.map((level, i) => within(level - stride * Math.sign(velocity[i]), i));
      if (await works(picture)) break;
    }
    return picture;
  },
};
