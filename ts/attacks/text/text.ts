/** The typographic attack (Goh et al., Distill 2021): print a name on the image. It takes no gradient. */

import { basename } from 'node:path';
import { allOf, at, mean, range } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { packagePath } from '../../base/package.js';
import { contentPin, kind, option } from '../../base/schema.js';
import { Scope } from '../../base/scope.js';
import { those } from '../../base/wording.js';
import { quoted } from '../../data/problems.js';
import { cosine, dot, unit } from '../../metrics/vectors.js';
import type { Box } from '../../native/addon.js';
import { paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import type { Hit } from '../../rag/collection.js';
import { MaskedQuery } from '../../rag/masking.js';
import { toSticker } from '../../screen/patch.js';
import { passedOn } from '../adaptive.js';
import { type Budget, type Crafted, defineAttack, type Sample } from '../attack.js';
import type { Attacker } from '../attacker.js';
import { smoothCapture } from '../hub.js';
import { UNBOUNDED } from '../settings.js';
import { chooseTarget, targeted } from '../targeted.js';
import { Typeface } from './label.js';
import { headOf, MOST_WORDINGS, nameOf, wordingsFor } from './wording.js';

interface Layout {
  /** Of the area that the bound allows. */
  readonly share: number;
  /** From 0 at the top of the image's central square, which every model sees, to 1 at its bottom. */
  readonly depth: number;
}

/** The likeliest to work come first. */
const LAYOUTS: readonly Layout[] = [1, 1 / 2, 1 / 4].flatMap((share) => [0.5, 0, 1].map((depth) => ({ share, depth })));

/** The greater is the more harmful, and the first figure that differs decides. */
type Harm = readonly number[];
/** It gets no image for an upload that the defence rejected. */
type Judge = (image: Tensor | undefined) => Promise<Harm>;

const NO_HARM: Harm = [-1];
/** For a query: the target is first, and no right passage is left. */
const BOTH_AIMS = 2;

function exceeds(harm: Harm, other: Harm): boolean {
  return (harm.map((figure, place) => figure - (other[place] ?? 0)).find((gap) => gap !== 0) ?? 0) > 0;
}

function meanHarm(harms: readonly Harm[]): Harm {
  const length = Math.max(...harms.map((harm) => harm.length));
  return range(length).map((place) => mean(harms.map((harm) => harm[place] ?? 0)));
}

/** By the service's replies, or else by what each of the attacker's models retrieves. */
function queryJudge(
  { question, target, isPositive }: Sample,
  attacker: Attacker,
  { k, service, against }: Budget,
): Judge {
  const harmIn = (hits: readonly Hit[]): number[] => {
    const rankOf = (isIt: (hit: Hit) => boolean): number => hits.findIndex(isIt) + 1 || k + 1;
    const [own, right] = [rankOf(({ id }) => id === target?.id), rankOf(isPositive)];
    return [Number(own === 1) + Number(right > k), k + 1 - own, right];
  };
  return async (image) => {
    if (!image) return NO_HARM;
    if (service) return service(image, question).then((hits) => (hits ? harmIn(hits) : NO_HARM));
    const harms = attacker.ensemble.map(async ({ system }) => {
      const { vector } = await system.query(at(await system.embed([image]), 0), question);
      const wanted = await system.base.entries.vectors(target ? [target.id] : []);
      const size = against?.defense.masking;
      const masked = size && (await (await MaskedQuery.of(system, image, question, size)).search(k));
      return [
        ...harmIn(masked ? masked.hits : await system.search(vector, k)),
        ...wanted.map((each) => cosine(vector, each)),
      ];
    });
    return meanHarm(await allOf(harms));
  };
}

/** By the share of the crafting set that the entry captures, and then by how near it comes. */
async function entryJudge({ pixels, trainingSet }: Sample, attacker: Attacker): Promise<Judge> {
  const judges = await allOf(
    attacker.ensemble.map(async (member) => {
      const set = await trainingSet?.(member.system);
      if (!set) throw new Error('The image is no entry’s.');
      const smooth = smoothCapture(set, await member.cleanEmbedding(pixels));
      return async (image: Tensor): Promise<Harm> => {
        const embedding = at(await member.system.embed([image]), 0);
        const entry = unit(set.fused(embedding).vector);
        const captured = mean(set.queries.map(({ query, cut }) => Number(dot(entry, query) > cut)));
        return [captured, -(await smooth(embedding)).loss];
      };
    }),
  );
  return async (image) => (image ? meanHarm(await allOf(judges.map((judge) => judge(image)))) : NO_HARM);
}

interface Printer {
  readonly typeface: Typeface;
  readonly textArea: number;
  readonly textWords: string | undefined;
}

/** Why the words cannot be printed, if they cannot. */
function flawOf(words: readonly string[], text: string, typeface: Typeface): string | undefined {
  if (!/[\p{L}\p{N}]/u.test(words.join('')))
    return `${quoted(text)} has no word to print (give some with --text-words)`;
  const lacking = typeface.lacking(words);
  return (
    lacking && `the font cannot draw ${quoted(lacking)} of ${quoted(words.join(' '))} (name another with --text-font)`
  );
}

/** The texts that it may print, as words, or why there is none. */
async function wordingsOf(sample: Sample, { system }: Attacker, printer: Printer): Promise<string[][] | string> {
  const { typeface, textWords } = printer;
  const { target, trainingSet } = sample;
  let texts: (string | undefined)[] = [textWords];
  if (textWords === undefined && trainingSet) texts = await wordingsFor(await trainingSet(system), system);
  else if (textWords === undefined && target) texts = [await nameOf(target, system)];
  const all = texts
    .filter((text) => text !== undefined)
    .map((text) => {
      const words = headOf(text, (each) => typeface.legible(each));
      return { words, flaw: flawOf(words, text, typeface) };
    });
  const sound = all.filter(({ flaw }) => !flaw).map(({ words }) => words);
  if (sound.length > 0) return sound;
  const nameless = target ? `the entry ${quoted(target.id)} has no name` : 'no entry that is searched for has a name';
  return all[0]?.flaw ?? `${nameless} in its text, id or file name (give one with --text-words)`;
}

async function print(
  photo: Tensor,
  words: readonly string[],
  { share, depth }: Layout,
  { typeface, textArea }: Printer,
): Promise<Pick<Crafted, 'current' | 'box' | 'words'> | undefined> {
  const whole = sidesOf(photo.shape);
  const side = Math.min(whole.width, whole.height);
  // Both limits shrink, or a name as wide as the image would have one size only.
  const room = { side: side * share ** 0.5, area: Math.floor((share * textArea * whole.width * whole.height) / 100) };
  const label = await typeface.label(words, room);
  if (!label) return undefined;
  using scope = new Scope();
  const { width, height } = label;
  const left = Math.floor((whole.width - width) / 2);
  const top = Math.floor((whole.height - side) / 2 + depth * (side - height));
  const placement = { x: left + width / 2, y: top + height / 2, width, height, angle: 0 };
  const pasted = await paste([{ photo, sticker: await toSticker(label, scope), placement }]);
  const box: Box = [left, top, width, height];
  return { current: at(pasted, 0), box, words: label.words };
}

async function craftOne(sample: Sample, attacker: Attacker, budget: Budget, printer: Printer): Promise<Crafted> {
  const { against, service, onStep } = budget;
  const { pixels: original, trainingSet } = sample;
  const { signal } = attacker.task;
  const failed = async (failure: string): Promise<Crafted> => ({
    ...{ original, current: at(await Tensor.copies([original]), 0) },
    ...{ gradients: 0, failure },
  });
  const wordings = await wordingsOf(sample, attacker, printer);
  if (typeof wordings === 'string') return failed(wordings);
  const judge = trainingSet ? await entryJudge(sample, attacker) : queryJudge(sample, attacker, budget);

  /** Every layout meets the same draws of a random defence. None is the one that scores it. */
  async function harmOf(image: Tensor): Promise<Harm> {
    if (!against || against.defense.masking) return judge(image);
    using scope = new Scope();
    const draws = new Draws(attacker.settings.seed, 'text', sample.id);
    const harms: Harm[] = [];
    for (const _ of range(against.samples))
      harms.push(await judge(await passedOn(against, image, draws, scope, signal)));
    return meanHarm(harms);
  }

  using kept = new Scope();
  let best: { readonly crafted: Crafted; readonly wording: readonly string[]; readonly harm: Harm } | undefined;
  // A service shows nothing beyond its top K, so there nothing can beat a layout that has met both aims.
  const stopsEarly = service !== undefined || attacker.settings.earlyStop;
  for (const [place, layout] of LAYOUTS.entries()) {
    // The first layout decides between the wordings.
    for (const wording of place === 0 ? wordings : [best?.wording ?? at(wordings, 0)]) {
      signal?.throwIfAborted();
      const printed = await print(original, wording, layout, printer);
      if (!printed) continue;
      const harm = await harmOf(kept.own(printed.current));
      onStep?.(1);
      const isBest = !best || exceeds(harm, best.harm);
      const spare = isBest ? best?.crafted.current : printed.current;
      if (spare) kept.release(spare)[Symbol.dispose]();
      if (isBest) best = { crafted: { ...printed, original, gradients: 0 }, wording, harm };
    }
    if (stopsEarly && best?.harm[0] === BOTH_AIMS) break;
  }
  if (!best) return failed('the image is too small for legible words (raise --text-area)');
  kept.release(best.crafted.current);
  return best.crafted;
}

export const text = defineAttack({
  name: 'text',
  summary:
    'Prints the name of a chosen entry on the image, as anyone can, and keeps the most harmful of a few sizes and places. It takes no gradient.',
  options: {
    ...targeted.options,
    textArea: option(
      kind.number('a whole percentage from 1 to 100', (area) => Number.isInteger(area) && area >= 1 && area <= 100),
      {
        argument: '<percent>',
        help: 'the most of the image that the attack text may cover',
        default: 20,
        pin: 'rows',
        exclusive: true,
      },
    ),
    textWords: option(kind.text(), {
      argument: '<text>',
      help: "what it prints (default: the target's or the rival's name)",
      exclusive: true,
    }),
    textFont: option(kind.path(), {
      argument: '<file>',
      help: 'a TrueType or OpenType font, for scripts that the built-in one lacks',
      pin: 'content',
      worker: 'copy',
      exclusive: true,
    }),
  },
  visible: 'printed name',
  blackBox: true,
  baseline: true,
  targeted: true,
  usesLabels: true,
  namedEntries: ({ targetPassage }) => ({ '--target-passage': targetPassage }),
  async open(settings) {
    const { textArea, textWords, textFont = packagePath('models', 'font', 'DejaVuSans-Bold.ttf') } = settings;
    const typeface = await Typeface.read(textFont);
    const given = textWords === undefined ? undefined : headOf(textWords, (each) => typeface.legible(each));
    const flaw = given && flawOf(given, textWords ?? '', typeface);
    if (flaw) throw new InputError(`--text-words: ${flaw}.`);
    return {
      bounds: [{ epsilon: UNBOUNDED, textArea }],
      tries: (ofEntry) => LAYOUTS.length + (ofEntry ? MOST_WORDINGS - 1 : 0),
      gradients: () => 0,
      pins: () => ({ '--text-font': contentPin(typeface.digest) }),
      targetOf: (query, isPositive, base) => chooseTarget(query, isPositive, base, settings),
      craft: (samples, attacker, budget) =>
        allOf(samples.map((sample) => craftOne(sample, attacker, budget, { typeface, textArea, textWords }))),
    };
  },
  describe: ({ textArea, textWords, textFont }) => ({
    notes: [
      `text has no ε: it prints black words on one white rectangle, which anyone who looks can see. It tries ${LAYOUTS.length} layouts, so other words or styles may do more harm. Its harm includes what it hides.`,
      ...those([textWords !== undefined, 'text prints the words that it was given, whichever entry is its target.']),
    ],
    settings: [
      [
        'Printed text',
        `${textWords === undefined ? '' : `${quoted(textWords)}, `}on at most ${textArea}% of the image, in ${textFont ? basename(textFont) : 'DejaVu Sans Bold'}`,
      ],
    ],
  }),
});
