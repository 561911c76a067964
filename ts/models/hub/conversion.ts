/** Finds the pull request in which the hub's bot has converted a model's pickled weights to safetensors. */
import { z } from 'zod';
import { ask, isCommit, type Remote } from './api.js';

const BOT = 'SFconvertbot';
const TITLE = 'Adding `safetensors` variant of this model';
/** The hub gives 50 discussions a page. */
const MOST_PAGES = 20;

const MODEL = z.object({ private: z.boolean().default(false) });
const COMMITS = z.array(z.object({ id: z.string().refine(isCommit) }));
const PAGE = z.object({
  start: z.int(),
  count: z.int(),
  discussions: z.array(
    z.object({
      num: z.int().positive(),
      title: z.string(),
      status: z.string(),
      isPullRequest: z.boolean(),
      author: z.object({ name: z.string() }).nullish(),
    }),
  ),
});

/**
 * The commit of an open conversion that stands directly on `commit`. Anyone can open a pull request on a public model,
 * so there only the bot's counts, as in transformers. No conversion is ever asked for.
 */
export async function findConversion(
  remote: Remote,
  commit: string,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const read = <T>(route: string, schema: z.ZodType<T>): Promise<T> =>
    ask(remote, 'its pull requests', signal, async (get) => {
      const response = await get(`${remote.settings.endpoint}/api/models/${remote.id}${route}`);
      return schema.safeParse(await response.json()).data;
    });
  const { private: isPrivate } = await read('', MODEL);
  for (let page = 0; page < MOST_PAGES; page++) {
    const { discussions, start, count } = await read(`/discussions?p=${page}&type=pull_request&status=open`, PAGE);
    for (const { num, title, status, isPullRequest, author } of discussions) {
      if (title !== TITLE || status !== 'open' || !isPullRequest || !(isPrivate || author?.name === BOT)) continue;
      const [head, parent] = await read(`/commits/${encodeURIComponent(`refs/pr/${num}`)}`, COMMITS);
      if (parent?.id === commit) return head?.id;
    }
    if (discussions.length === 0 || start + discussions.length >= count) break;
  }
  return undefined;
}
