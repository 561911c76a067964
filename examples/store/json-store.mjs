// A store of your own. This one is a JSON file of {id, text, image?, fields?, vector} rows, named by STORE_FILE.
import { readFile } from 'node:fs/promises';

const dot = (a, b) => a.reduce((total, value, place) => total + value * b[place], 0);
const cosine = (a, b) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));

const storeOf = (rows) => ({
  name: 'my store',
  search: async (query, k) =>
    rows
      .map(({ id, text, vector }) => ({ id, text, score: cosine(query, vector) }))
      .sort((a, b) => b.score - a.score)
      .slice(0, k),
  get: async (ids) => rows.filter(({ id }) => ids.includes(id)),
  list: () => rows,
  where: (filter) =>
    storeOf(rows.filter(({ fields }) => Object.entries(filter).every(([name, value]) => fields?.[name] === value))),
});

export default async function open() {
  return storeOf(JSON.parse(await readFile(process.env.STORE_FILE, 'utf8')));
}
