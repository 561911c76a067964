/** What a file holds in fields that are not read: images, titles, or the text itself under another name. */
import { extname } from 'node:path';
import { firstFew } from '../base/wording.js';
import { asObject, asText, type Fields, isEmpty } from './fields.js';
import { hasImageExtension, imagesIn, isUrl } from './image-cell.js';
import type { ImagePaths } from './image-paths.js';
import { plainName } from './layout.js';
import { unnamedIndex } from './pandas.js';
import { quoted } from './problems.js';

const LISTED = 8;
/** How many of a field's values tell whether it holds text, and how much of each. */
const SAMPLED = 256;
const SAMPLED_LENGTH = 256;
/** How many fields' first values are looked for on the disk. */
const MOST_LOOKED_UP = 64;

export const IMAGE_FIELD =
  /(image|img|photo|picture|thumbnail)s?(id|path|file|filename|name|url|uri|link|src|data)?s?\d*$/;
export const TEXT_FIELD = /(title|name|heading|headline|subject|caption|description|summary)$/;
/** One word, or words with spaces between. Codes, slugs, dates, paths and JSON are neither. */
export const WORDS = /^[\p{L}\p{M}'’]{2,}$|^(?![[{])(?=.*\s)(?=.*\p{L}{2})/su;
const WEB_PAGE = /\.(html?|pdf|md|txt|xml|json)([?#]|$)|\/$/i;

function isEmbedded(text: string): boolean {
  return /^\S{64}/.test(text) && imagesIn(text.slice(0, 1024))?.[0]?.source instanceof Uint8Array;
}

/** What one field's values have looked like. */
class Column {
  holdsImages = false;
  /** The first record that has no image of its own, and a value here. */
  imageless: Fields | undefined;
  /** How many values stood in records that lack a text or a question, and how many of those end in a question mark. */
  standIns = 0;
  questions = 0;
  readonly sample: string[] = [];

  readonly #namesImages: boolean;

  constructor(readonly name: string) {
    this.#namesImages = IMAGE_FIELD.test(plainName(name));
  }

  /** A URL with no telling name or extension may still be the image of a record that has no other. */
  add(value: unknown, hasImage: boolean): void {
    // Bytes that are no text, or a Parquet column of stored images.
    if (value instanceof Uint8Array) this.holdsImages = true;
    else if (typeof value === 'object' && value !== null) {
      // A list of numbers is an embedding, and may be most of the file.
      if (Array.isArray(value) && typeof value[0] === 'number') return;
      for (const item of Object.values(value)) this.add(item, hasImage);
    } else if (typeof value === 'number') this.holdsImages ||= this.#namesImages && !hasImage && /id$/i.test(this.name);
    else if (typeof value === 'string' && value.trim() !== '') {
      const text = value.trim();
      const mayBeImage = isUrl(text) && (hasImage ? /image|img|photo/i.test(text) : !WEB_PAGE.test(text));
      this.holdsImages ||= this.#namesImages || mayBeImage || hasImageExtension(text) || isEmbedded(text);
      if (this.sample.length < SAMPLED) this.sample.push(text.slice(0, SAMPLED_LENGTH));
    }
  }

  get hasLetters(): boolean {
    return this.sample.some((text) => /\p{L}/u.test(text));
  }

  /** Unlike a category's, a title's values mostly differ. The chunks of one document share one, of several words. */
  get holdsText(): boolean {
    const worded = this.sample.filter((text) => WORDS.test(text));
    const { size } = new Set(worded);
    const varies = 2 * size > worded.length || (size > 1 && worded.some((text) => /\s/.test(text)));
    const named = TEXT_FIELD.test(plainName(this.name)) && !/file|path/i.test(this.name);
    return 2 * worded.length > this.sample.length ? varies || named : named && this.sample.length > 0;
  }
}

function namesOf(columns: readonly Column[]): string {
  return firstFew(
    columns.map(({ name }) => (name === '' ? 'a column with no name' : quoted(name))),
    LISTED,
  );
}

/** A mapping, quoted for a shell where it needs that. */
export function shellWord(text: string): string {
  return /^[\w=,+.-]+$/.test(text) ? text : `'${text.replace(/\p{C}/gu, ' ').replaceAll("'", "'\\''")}'`;
}

const pair = (field: string, [first]: readonly Column[]): string => shellWord(`${field}=${first?.name || 'COLUMN'}`);

export class Unread {
  readonly #columns = new Map<string, Column>();
  #records = 0;
  /** How many have no field for their text or question. */
  #lacking = 0;

  constructor(
    private readonly file: string,
    private readonly field: 'text' | 'question',
  ) {}

  /** `image` is the record's own, as written. `also` names the layout's fields that this record made no use of. */
  add(record: Fields, { image, lacking }: { image: string; lacking: boolean }, also: readonly string[] = []): void {
    this.#records++;
    if (lacking) this.#lacking++;
    for (const [name, value] of record.others(also)) {
      // A folder's records are given their subfolder's path.
      if (
        name === 'folder' ||
        (value === record.index?.label && unnamedIndex([name]) === 0) ||
        asText(value) === '' ||
        value === image
      )
        continue;
      const inner = value instanceof Uint8Array ? undefined : asObject(value, record.tabular);
      const column = this.#column(name.trim());
      const parts = Object.entries(inner ?? {}).map(
        ([key, item]) => [this.#column(`${column.name}.${key}`), item] as const,
      );
      for (const [part, item] of inner ? parts : [[column, value] as const]) {
        part.add(item, image !== '');
        if (image === '' && !isEmpty(item) && !record.isMapped('image')) part.imageless ??= record;
      }
      if (!lacking) continue;
      column.standIns++;
      if (typeof value === 'string' && /[?？؟]$/.test(value.trimEnd())) column.questions++;
    }
  }

  /** Whether most values of some field are questions. */
  get holdsQuestions(): boolean {
    return [...this.#columns.values()].some(({ questions }) => 2 * questions > this.#lacking);
  }

  /** Queries whose images are in a field that is not read would otherwise be audited as typed ones. */
  async refuseLostImages(paths: ImagePaths): Promise<void> {
    const lost = (await this.#surveyed(paths)).filter(({ holdsImages, imageless }) => holdsImages && imageless);
    lost[0]?.imageless?.complain(
      `no "image", but ${namesOf(lost)} seems to hold images. Name it with --query-columns ${pair('image', lost)}, or for typed searches pass --query-columns image=`,
    );
  }

  async #surveyed(paths: ImagePaths): Promise<Column[]> {
    const columns = [...this.#columns.values()];
    for (const column of columns.slice(0, MOST_LOOKED_UP)) {
      const [first] = column.sample;
      if (first !== undefined && extname(first) === '') column.holdsImages ||= await paths.exists(first);
    }
    return columns;
  }

  /** One for the fields that hold images, and one for those that hold text. Each is absent if there are none. */
  async notices(paths: ImagePaths): Promise<{ images: string | undefined; texts: string | undefined }> {
    const { file, field } = this;
    const columns = await this.#surveyed(paths);
    const images = columns.filter(({ holdsImages }) => holdsImages);
    const texts = columns.filter(
      (column) => !column.holdsImages && ((column.standIns > 0 && column.hasLetters) || column.holdsText),
    );
    const urls = images.some(({ sample }) => sample.some(isUrl)) ? ' URLs also need --fetch-images.' : '';
    const flag = field === 'text' ? '--columns' : '--query-columns';
    const records = `${this.#records} ${field === 'text' ? 'entries' : 'queries'}`;
    const lacking = texts.some(({ standIns }) => standIns > 0)
      ? `${this.#lacking} of ${records} have no "${field}" field, and go by the image alone. Not read as ${field}: ${namesOf(texts)}. If one holds it, name it, as in ${flag} ${pair(field, texts)}.`
      : `titles or other texts in ${namesOf(texts)} are not embedded. If your system embeds them, name them all, as in ${flag} ${field}=COLUMN+COLUMN.`;
    const unused = `image paths or URLs in ${namesOf(images)} are not used. To use one, name it, as in ${flag} ${pair('image', images)}.${urls}`;
    return {
      images: images.length > 0 ? `${file}: ${unused}` : undefined,
      texts: texts.length > 0 ? `${file}: ${lacking}` : undefined,
    };
  }

  #column(name: string): Column {
    const column = this.#columns.get(name) ?? new Column(name);
    this.#columns.set(name, column);
    return column;
  }
}
