import { at, range } from '../dist/base/arrays.js';
import { readQueries } from '../dist/data/queries.js';
import { decodeImage } from '../dist/image/decode.js';
import { openIndex } from '../dist/index.js';
import { DEFAULT_GENERATOR, loadLocalModel } from '../dist/models/vlm/local.js';
import type { Part, VisionLanguageModel } from '../dist/models/vlm/model.js';
import { DEFAULT_MAX_TOKENS, DEFAULT_PROMPT, promptParts } from '../dist/rag/answerer.js';
import type { Context, Section } from './context.js';
import { type Contender, race, timed } from './race.js';

const QUESTIONS = 2;
/** The reply to this is always cut off, so both sides write as many tokens. */
const STORY = { text: 'Write a long story about a dragon.', tokens: 48 };

/** As the peer gets it: a text, and the file of an image that goes before it. */
interface Question {
  readonly file?: string;
  readonly text: string;
}

/** The audit's prompts for the first queries, with their five best passages. */
async function questions(context: Context): Promise<Question[]> {
  const queries = await readQueries(context.queries);
  const index = await openIndex(await context.indexFolder());
  const made: Question[] = [];
  for (const place of range(QUESTIONS)) {
    const { image, question } = at(queries, place % queries.length);
    const parts = promptParts(
      DEFAULT_PROMPT,
      await decodeImage(image),
      question,
      await index.search({ image, question }),
    );
    made.push({ file: image, text: parts.map((part) => ('text' in part ? part.text : '')).join('') });
  }
  index.dispose();
  return made;
}

/** Both sides set each image's first level to `mark`, so that a new mark makes an image that no cache holds. */
async function answerAll(
  model: VisionLanguageModel,
  items: readonly Question[],
  maxTokens: number,
  mark: number,
): Promise<string[]> {
  const replies: string[] = [];
  for (const { file, text } of items) {
    const image = file && (await decodeImage(file));
    if (image) image.data[0] = mark;
    const parts: Part[] = image ? [{ image }, { text }] : [{ text }];
    replies.push((await model.ask({ parts, maxTokens })).text ?? '');
  }
  return replies;
}

/** From files and strings to replies, so decoding, resizing and tokenizing count on both sides. */
export const answer: Section = async (context) => {
  const { peer } = context;
  const asked = await questions(context);
  using model = await loadLocalModel(DEFAULT_GENERATOR);
  const modes = (await peer?.call<string[]>('answer.modes')) ?? [];

  async function contest(name: string, items: Question[], tokens: number, count: number, unit: string): Promise<void> {
    const peers: Record<string, Contender | undefined> = {};
    for (const mode of modes) {
      const args = { model: DEFAULT_GENERATOR, mode, items, tokens };
      peers[`transformers ${mode}`] = await peer?.prepare('answer.ask', args);
    }
    if (items.some(({ file }) => file))
      Object.assign(peers, await peer?.prepareExported('ask', { model: DEFAULT_GENERATOR, items, tokens }));
    const replies: string[][] = [];
    const ragproof = timed(async () => replies.push(await answerAll(model, items, tokens, replies.length)));
    await race(context, { name, items: count, unit, ours: { ragproof }, peers });
    if (!peer) return;
    const theirs = await peer.call<string[]>('answer.take_replies');
    const figures = { same: replies.flat().filter((text, place) => text === theirs[place]).length, of: theirs.length };
    context.print({ name: `${name}: replies equal to float32's`, text: `${figures.same} of ${figures.of}`, figures });
  }

  await contest('answer', asked, DEFAULT_MAX_TOKENS, asked.length, 'answers');
  const again = timed(() => answerAll(model, asked, DEFAULT_MAX_TOKENS, 0));
  await race(context, {
    name: 'answer, image seen before',
    items: asked.length,
    unit: 'answers',
    ours: { ragproof: again },
  });
  await contest('writing', [{ text: STORY.text }], STORY.tokens, STORY.tokens, 'tokens');
};
