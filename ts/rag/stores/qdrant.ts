/** A collection of a Qdrant server, over REST. */

import { unescape as percentDecode } from 'node:querystring';
import type { Schemas } from '@qdrant/js-client-rest';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { firstFew } from '../../base/wording.js';
import { quoted } from '../../data/problems.js';
import { isAddressOf, loadClient, Server, type ServerKind, serverAddress } from './client.js';
import { COLUMN_OPTIONS, LISTED, VECTOR_OPTIONS } from './columns.js';
import { isRecord, textOf } from './layout.js';
import { chooseAmong, type Match, type Rows, readingsOf, storeOver } from './rows.js';
import type { StoreContext, StoreKind } from './store.js';

const SERVER: ServerKind = {
  scheme: 'qdrant',
  key: { variable: 'QDRANT_API_KEY', header: 'api-key' },
  numbers: ['hnsw_ef'],
  texts: [],
};
const OPTIONS = { ...COLUMN_OPTIONS, ...VECTOR_OPTIONS };

const DISTANCES = { Cosine: 'cosine', Euclid: 'l2', Dot: 'inner-product', Manhattan: 'l1' } as const;
/** By the kind of a field's index. A server in strict mode refuses a condition of another type. */
const INDEXED_TYPES: Readonly<Record<string, string>> = {
  keyword: 'string',
  uuid: 'string',
  integer: 'number',
  float: 'number',
  bool: 'boolean',
};

type Info = Schemas['CollectionInfo'];
type Condition = Schemas['Condition'];

/** Nothing for a text that is neither a UUID nor a whole number of 64 bits, which the server would refuse. */
function pointIdOf(key: string): Schemas['ExtendedPointId'][] {
  if (/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(key)) return [key];
  if (!/^\d+$/.test(key) || BigInt(key) >= 2n ** 64n) return [];
  if (Number.isSafeInteger(Number(key))) return [Number(key)];
  // The client writes a bigint only where JSON can, and its types do not say so.
  return 'rawJSON' in JSON ? [BigInt(key) as unknown as number] : [];
}

function keyOf(place: string, { id }: { readonly id: Schemas['ExtendedPointId'] }): string {
  if (typeof id !== 'number' || Number.isSafeInteger(id)) return String(id);
  throw new EnvironmentError(
    `${place}: it has ids above 2^53, which the client rounds on this Node. Use Node 22 or later.`,
  );
}

function conditionOf(place: string, { payload_schema: indexes }: Info, { path, values }: Match): Condition {
  const odd = path.find((part) => /["\\]|^$/.test(part));
  if (odd !== undefined) throw new InputError(`${place}: Qdrant cannot look for the key ${quoted(odd)}. Name another.`);
  const key = path.map((part) => (/^[\w-]+$/.test(part) ? part : `"${part}"`)).join('.');
  const index = indexes[key]?.data_type;
  const readings = values
    .flatMap(readingsOf)
    .filter((each) => typeof each === (INDEXED_TYPES[`${index}`] ?? typeof each));
  // A match does not find 2.0 by 2, and a range does.
  const should = readings.map((value) =>
    typeof value === 'number' && !(index === 'integer' && Number.isInteger(value))
      ? { key, range: { gte: value, lte: value } }
      : { key, match: { value } },
  );
  // An empty `should` would let every point through.
  return should.length > 0 ? { should } : { has_id: [] };
}

/** The unnamed vector is called "". Sparse vectors are listed elsewhere, and are not among these. */
function chooseVector(place: string, info: Info, wanted: string | undefined): [string, Schemas['VectorParams']] {
  const { vectors = {} } = info.config.params;
  const all = (typeof vectors.size === 'number' ? { '': vectors } : vectors) as Record<string, Schemas['VectorParams']>;
  if (wanted !== undefined && Object.keys(all).join() === '' && '' in all)
    throw new InputError(`${place}: its one vector has no name. Leave out --vector-column.`);
  const single = Object.keys(all).filter((name) => !all[name]?.multivector_config);
  const name = chooseAmong(place, 'dense vector that is not a multivector', '--vector-column', single, wanted);
  return [name, all[name] as Schemas['VectorParams']];
}

async function openCollection(given: string, wanted: string | undefined, task: StoreContext): Promise<Rows> {
  const address = serverAddress(SERVER, given);
  const { name, port, numbers } = address;
  const { QdrantClient } = await loadClient(
    name,
    'Qdrant',
    '@qdrant/js-client-rest',
    () => import('@qdrant/js-client-rest'),
  );
  // Only this layer of the client takes a signal for each call.
  const api = new QdrantClient({ url: address.origin, port, timeout: Infinity, checkCompatibility: false }).api();
  const server = new Server(address, task, (error) => {
    const { status, data, retry_after: delay } = error as { status?: number; data?: unknown; retry_after?: number };
    const said = isRecord(data) && isRecord(data.status) ? data.status.error : data;
    return { status: delay === undefined ? status : 429, words: textOf(said) || undefined };
  });
  const ask = async <T>(...call: Parameters<typeof server.call<{ data: { result?: T } }>>): Promise<T> => {
    const result = (await server.call(...call)).data?.result;
    if (result) return result;
    throw new InputError(`${name}: this does not answer as Qdrant does. Name the port of its REST API.`);
  };

  const named = { collection_name: percentDecode(address.collection) };
  const info = await ask<Info>(
    (init) => api.getCollection(named, init),
    async () => {
      const held = await ask<Schemas['CollectionsResponse']>((init) => api.getCollections({}, init)).catch(
        () => undefined,
      );
      const names = firstFew((held?.collections ?? []).map((each) => quoted(each.name)).sort(), LISTED);
      return `there is no such collection. ${names ? `Name one of ${names}` : 'Check the host and port'}.`;
    },
  );
  const [vector, { distance, quantization_config: quantized }] = chooseVector(name, info, wanted);
  const using = vector === '' ? undefined : vector;
  const conditionsOf = (matches: readonly Match[]): Condition[] => matches.map((each) => conditionOf(name, info, each));
  const { count } = await ask<Schemas['CountResult']>((init) => api.countPoints({ ...named, exact: true }, init));
  const approximations = [
    ...(info.indexed_vectors_count ? [`hnsw${numbers.hnsw_ef ? `, hnsw_ef ${numbers.hnsw_ef}` : ''}`] : []),
    ...((quantized ?? info.config.quantization_config) ? ['quantised'] : []),
  ];

  return {
    name,
    count,
    vectors: [named.collection_name, using].filter(Boolean).join('.'),
    distance: DISTANCES[distance],
    index: approximations.join(', ') || undefined,
    searchesExactly: true,
    async *pages({ matches, keys, vectors = false }, size) {
      const ids = keys?.flatMap(pointIdOf);
      if (ids?.length === 0) return;
      const must = [...conditionsOf(matches), { has_vector: vector }, ...(ids ? [{ has_id: ids }] : [])];
      const asked = {
        ...named,
        filter: { must },
        with_payload: true,
        with_vector: vectors && (using ? [using] : true),
      };
      let offset: Schemas['ScrollResult']['next_page_offset'];
      do {
        const page = { ...asked, offset, limit: ids?.length ?? size() };
        const found = await ask<Schemas['ScrollResult']>((init) => api.scrollPoints(page, init));
        yield found.points.map((point) => {
          const held: unknown = isRecord(point.vector) ? point.vector[vector] : point.vector;
          const values = Array.isArray(held) ? Float32Array.from(held) : undefined;
          return { key: keyOf(name, point), fields: point.payload ?? {}, vector: values };
        });
        offset = found.next_page_offset;
      } while (offset !== undefined && offset !== null);
    },
    async nearest(query, limit, matches, exact) {
      const params = exact ? { exact, quantization: { ignore: true } } : { hnsw_ef: numbers.hnsw_ef };
      const filter = matches.length > 0 ? { must: conditionsOf(matches) } : undefined;
      const asked = { ...named, query: [...query], using, filter, limit, params, with_payload: false };
      const { points } = await ask<Schemas['QueryResponse']>((init) => api.queryPoints(asked, init));
      return points.map((point) => keyOf(name, point));
    },
  };
}

export const QDRANT = {
  summary: 'a Qdrant collection',
  addresses: 'qdrant://HOST:PORT/COLLECTION',
  isPath: false,
  filters: true,
  options: OPTIONS,
  recognises: (address) => isAddressOf(SERVER, address),
  nameOf: (address) => serverAddress(SERVER, address).name,
  open: async (address, own, context) =>
    storeOver(await openCollection(address, own.vectorColumn, context), { ...context, ...own }),
} satisfies StoreKind<typeof OPTIONS>;
