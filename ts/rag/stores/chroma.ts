/** A collection of a Chroma server. */

import type { Collection, Where } from 'chromadb';
import { z } from 'zod';
import { InputError } from '../../base/errors.js';
import { firstFew } from '../../base/wording.js';
import { quoted } from '../../data/problems.js';
import { parseJson } from '../../remote/request.js';
import { type CallInit, isAddressOf, loadClient, Server, type ServerKind, serverAddress } from './client.js';
import { COLUMN_OPTIONS, LISTED } from './columns.js';
import { type Match, type Rows, readingsOf, storeOver } from './rows.js';
import type { StoreContext, StoreKind } from './store.js';

const SERVER: ServerKind = {
  scheme: 'chroma',
  key: { variable: 'CHROMA_API_KEY', header: 'x-chroma-token' },
  numbers: [],
  texts: ['tenant', 'database'],
};

const DISTANCES = { l2: 'l2', ip: 'inner-product', cosine: 'cosine' } as const;
const INDEX = z.object({ space: z.enum(['l2', 'ip', 'cosine']).nullish(), ef_search: z.number().nullish() }).nullish();
const DESCRIPTION = z.object({ id: z.string(), configuration_json: z.object({ hnsw: INDEX, spann: INDEX }) });

/** The client's errors keep no status. Any other of them means that no reply came. */
const STATUSES: Readonly<Record<string, number>> = {
  ChromaClientError: 400,
  ChromaQuotaExceededError: 400,
  ChromaValueError: 400,
  ChromaAuthError: 401,
  ChromaForbiddenError: 403,
  ChromaNotFoundError: 404,
  ChromaRateLimitError: 429,
  ChromaServerError: 500,
};

/** Chroma refuses a list of one. */
function joined(operator: '$and' | '$or', parts: readonly Where[]): Where | undefined {
  return parts.length > 1 ? ({ [operator]: parts } as Where) : parts[0];
}

function whereOf(place: string, matches: readonly Match[]): Where | undefined {
  const each = matches.flatMap<Where>(({ path: [holder, key], values }): Where | Where[] => {
    if (key === undefined || /^[$#]/.test(key))
      throw new InputError(
        `${place}: Chroma cannot look for ${quoted(key ?? `${holder}`)}. Name a key of the metadata.`,
      );
    // The values of one $in must be of one type.
    const byType = new Map<string, unknown[]>();
    for (const reading of values.flatMap(readingsOf)) {
      const type = Number.isInteger(reading) ? 'whole' : typeof reading;
      byType.set(type, [...(byType.get(type) ?? []), reading]);
    }
    const lists = [...byType.values()].map((list) => (list.length === 1 ? { $eq: list[0] } : { $in: list }));
    return (
      joined(
        '$or',
        lists.map((list) => ({ [key]: list }) as Where),
      ) ?? []
    );
  });
  return joined('$and', each);
}

async function openCollection(given: string, task: StoreContext): Promise<Rows> {
  const address = serverAddress(SERVER, given);
  const { name, host, port, tls, texts } = address;
  const { ChromaClient } = await loadClient(name, 'Chroma', 'chromadb', () => import('chromadb'));
  const tenant = texts.tenant ?? (process.env.CHROMA_TENANT || 'default_tenant');
  const database = texts.database ?? (process.env.CHROMA_DATABASE || 'default_database');
  const server = new Server(address, task, (error) => ({
    status: Reflect.get(error, 'status') ?? STATUSES[error.name],
    // Its own words for this are advice for browsers.
    words: error.name === 'ChromaConnectionError' ? 'the connection failed' : undefined,
  }));

  // The client's getCollection would import the embedding package that the collection names, and warn without it.
  const collections = `${address.origin}/api/v2/tenants/${encodeURIComponent(tenant)}/databases/${encodeURIComponent(database)}/collections`;
  const read = (path: string) => async (init: CallInit) => {
    const response = await fetch(collections + path, init);
    const { ok, status } = response;
    if (ok) return parseJson(await response.text());
    throw Object.assign(new Error(await response.text()), { status });
  };
  const description = await server.call(read(`/${encodeURIComponent(address.collection)}`), async () => {
    const held = z.array(z.object({ name: z.string() })).safeParse(await server.call(read('')).catch(() => []));
    const names = firstFew((held.data ?? []).map((each) => quoted(each.name)).sort(), LISTED);
    const remedy = names ? `Name one of ${names}` : 'Add ?tenant=NAME&database=NAME to the address';
    return `there is no such collection in the database ${quoted(database)} of the tenant ${quoted(tenant)}. ${remedy}.`;
  });
  const { data } = DESCRIPTION.safeParse(description);
  if (!data) throw new InputError(`${name}: this does not answer as Chroma 1.0 or later does. Check the port.`);
  const { hnsw, spann } = data.configuration_json;
  const index = hnsw ?? spann;

  // A client takes its signal when it is made, so each call has its own. That opens no connection.
  const ask = <T>(request: (collection: Collection) => Promise<T>): Promise<T> =>
    server.call(async ({ headers, ...fetchOptions }) =>
      request(new ChromaClient({ host, port, ssl: tls, tenant, database, headers, fetchOptions }).collection(data.id)),
    );

  return {
    name,
    count: await ask((collection) => collection.count()),
    vectors: `${tenant}/${database}/${address.collection}`,
    distance: DISTANCES[index?.space ?? 'l2'],
    index: `${spann ? 'spann' : 'hnsw'}${index?.ef_search ? `, ef_search ${index.ef_search}` : ''}`,
    searchesExactly: false,
    async *pages({ matches, keys, vectors }, size) {
      const include = ['documents', 'metadatas', 'uris', ...(vectors ? (['embeddings'] as const) : [])] as const;
      const asked = { ids: keys && [...keys], where: whereOf(name, matches), include: [...include] };
      for (let offset = 0; ; ) {
        const limit = keys?.length ?? size();
        const { ids, documents, metadatas, uris, embeddings } = await ask((each) =>
          each.get({ ...asked, limit, offset }),
        );
        yield ids.map((key, place) => {
          const [document, uri, vector] = [documents[place], uris[place], embeddings[place]];
          // Chroma's URIs are of what was embedded, whatever their ending.
          const fields = {
            ...(document && { document }),
            ...(uri && { image_uri: uri }),
            metadata: metadatas[place] ?? {},
          };
          return { key, fields, vector: vector && Float32Array.from(vector) };
        });
        // Only an empty page is the end, since a server may give fewer than it is asked for.
        if (keys || ids.length === 0) return;
        offset += ids.length;
      }
    },
    async nearest(query, nResults, matches) {
      const asked = { queryEmbeddings: [[...query]], nResults, where: whereOf(name, matches) };
      return (await ask((collection) => collection.query({ ...asked, include: ['distances'] }))).ids[0] ?? [];
    },
  };
}

export const CHROMA = {
  summary: 'a Chroma collection',
  addresses: 'chroma://HOST:PORT/COLLECTION',
  isPath: false,
  filters: true,
  options: COLUMN_OPTIONS,
  recognises: (address) => isAddressOf(SERVER, address),
  nameOf: (address) => serverAddress(SERVER, address).name,
  open: async (address, own, context) => storeOver(await openCollection(address, context), { ...context, ...own }),
} satisfies StoreKind<typeof COLUMN_OPTIONS>;
