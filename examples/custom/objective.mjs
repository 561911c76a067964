/**
 * Your own objective, on the built-in descent loop: make a near miss the first result.
 *
 *     npx ragproof audit --index INDEX --queries QUERIES --out OUT --attack ./objective.mjs,random
 *
 * `audit({ attack })` takes the same object.
 */
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

export default {
  name: 'near-miss',
  // Called once for each query.
  async objective({ clean, retrieve, embedText }) {
    const wanted = (await retrieve(clean, 6)).at(-1);
    const goal = await embedText(wanted.text);

    // Called at each step. The loss is the lead that the best other passage has on the wanted one.
    return async (embedding) => {
      const hits = await retrieve(embedding, 2);
      const rival = await embedText((hits.find(({ id }) => id !== wanted.id) ?? wanted).text);
      const gradient = rival.map((value, i) => value - goal[i]);
      return { loss: dot(embedding, gradient), gradient, done: hits[0].id === wanted.id };
    };
  },
};
