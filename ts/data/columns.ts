/** `--columns`: which file each mapping is for, whether each found its columns, and what to suggest. */
import { badArgument, InputError } from '../base/errors.js';
import { asText } from './fields.js';
import { hasImageExtension, isUrl } from './image-cell.js';
import { TEXT_NAME } from './image-folder.js';
import { type Layout, listNames, locateFields, type Mapping, partsOf, plainName, positionsOf } from './layout.js';
import { quoted } from './problems.js';
import { IMAGE_FIELD, shellWord, TEXT_FIELD, WORDS } from './unread.js';

/** As in `id=Handle,text=Title+Description`, or `{ id: 'Handle', text: ['Title', 'Description'] }`. */
export type Columns = string | Readonly<Record<string, string | readonly string[]>>;

const SHARED_FIELDS = ['id', 'image'];
const CORPUS_FIELDS = ['text', 'text_file', 'title'];
const QUERY_FIELDS = ['question', 'answers', 'gold', 'pages', 'target'];
const FIELDS = {
  columns: [...SHARED_FIELDS, ...CORPUS_FIELDS, ...QUERY_FIELDS],
  queryColumns: [...SHARED_FIELDS, ...QUERY_FIELDS],
};
type Option = keyof typeof FIELDS;
/** They count only with `--fetch-images`, so that a file with such a column can still be read for its texts. */
const IMAGE_URL_NAMES = ['image_url', 'image_urls', 'img_url', 'photo_url', 'image_link', 'image_src', 'images'];
const FLAGS = { columns: '--columns', queryColumns: '--query-columns' };

/** A comma that no `field=` follows is part of a column's name. */
function parse(option: Option, text: string | undefined): Mapping[] {
  return (text?.split(/,(?=\s*[\w-]+\s*=)/) ?? []).map((pair) => {
    const [, name, columns] = /^\s*([\w-]+)\s*=(.*)$/s.exec(pair) ?? [];
    if (name === undefined || columns === undefined) {
      throw badArgument(option, 'pairs such as id=Handle,text=Title+Description,image=Photo', text);
    }
    const field = FIELDS[option].find((known) => plainName(known) === plainName(name));
    if (field !== undefined) return { field, columns: columns.trim() };
    throw new InputError(
      `${FLAGS[option]}: there is no field ${quoted(name)}. Name one of ${FIELDS[option].join(', ')}.`,
    );
  });
}

/** Gives it as the flag has it. */
export function checkColumns(option: Option, given: Columns): string {
  const pairs = Object.entries(given ?? {}).map(([field, columns]) => `${field}=${[columns].flat().join('+')}`);
  const text = typeof given === 'string' ? given : pairs.join(',');
  parse(option, text);
  return text;
}

function textOf(mappings: readonly Mapping[]): string | undefined {
  return mappings.map(({ field, columns }) => `${field}=${columns}`).join(',') || undefined;
}

/** Of `columns` that describe queries too, the pairs that may be for a corpus. */
export function columnsOfCorpus(columns: string): string | undefined {
  return textOf(parse('columns', columns).filter(({ field }) => !QUERY_FIELDS.includes(field)));
}

/** The mappings of one command, which may read a corpus, queries or both. */
export class ColumnMap {
  readonly #given: Readonly<Record<Option, readonly Mapping[]>>;
  /** For each mapping that applied: the columns that it named and that no record has had. */
  readonly #lacking = new Map<Mapping, readonly string[]>();
  readonly #names = new Map<string, Set<string>>();

  readonly #urlNames: readonly string[];

  constructor({
    columns,
    queryColumns,
    fetchImages,
  }: { readonly [Name in Option]?: string | undefined } & { readonly fetchImages?: boolean | undefined }) {
    this.#urlNames = fetchImages ? IMAGE_URL_NAMES : [];
    // In a query file, the column of the corpus's ids is usually the label.
    const yielding = (mapping: Mapping): Mapping => ({ ...mapping, yields: SHARED_FIELDS.includes(mapping.field) });
    this.#given = {
      columns: parse('columns', columns).map(yielding),
      queryColumns: parse('queryColumns', queryColumns),
    };
  }

  /** The layout of the corpus or of the queries, with the mappings that may be for it. */
  apply(layout: Layout, file: string): Layout {
    const { columns, queryColumns } = this.#given;
    const among = (fields: string[]): Mapping[] => columns.filter(({ field }) => fields.includes(field));
    const shared = among(SHARED_FIELDS);
    const mappings =
      layout.body === 'text'
        ? [...shared, ...among(CORPUS_FIELDS)]
        : [...queryColumns, ...among(QUERY_FIELDS), ...shared.filter((mapping) => mapping.columns !== '')];
    const seen = new Set<string>();
    this.#names.set(file, seen);
    const mapped: Layout = {
      ...layout,
      fields: { ...layout.fields, image: [...(layout.fields.image ?? []), ...this.#urlNames] },
      mappings,
      onNames: (names, located) => {
        for (const name of names) seen.add(name);
        for (const mapping of located.mapped.values()) {
          const wanted = this.#lacking.get(mapping) ?? partsOf(mapping, names);
          const lacking = wanted.filter((part) => positionsOf(part, names).length === 0);
          this.#lacking.set(mapping, lacking);
        }
      },
      advise: (names, rows) => suggestion(names, rows, mapped),
    };
    return mapped;
  }

  /** The pairs of `--columns` that applied to a file that was read. */
  used(): string | undefined {
    return textOf(this.#given.columns.filter((mapping) => this.#lacking.has(mapping)));
  }

  /** Once the files are read. A mapping that did nothing would leave the run other than was meant. */
  check(): void {
    const files = [...this.#names];
    // A file that could not be read has a fault of its own.
    if (files.some(([, names]) => names.size === 0)) return;
    const faults = (['columns', 'queryColumns'] as const).flatMap((option) =>
      this.#given[option].flatMap((mapping) => {
        const lacking = this.#lacking.get(mapping);
        if (lacking?.length === 0) return [];
        const pair = `${FLAGS[option]}: ${quoted(`${mapping.field}=${mapping.columns}`)}`;
        if (lacking) return `${pair} names ${listNames(lacking)}, which its file lacks.`;
        const owner = CORPUS_FIELDS.includes(mapping.field) ? 'corpus' : 'query file';
        const isShared = option === 'columns' && SHARED_FIELDS.includes(mapping.field);
        return `${pair} applies to no ${isShared ? 'file' : owner} that is read.`;
      }),
    );
    if (faults.length === 0) return;
    const found = files.map(([file, names]) => `${file} has ${listNames([...names])}.`);
    throw new InputError([...faults, ...found, 'Name one of those, or leave the pair out.'].join(' '));
  }
}

const ID_FIELD = /(^|[^a-z])(id|handle|sku|slug|code|asin|ean|gtin|ref)([^a-z]|$)/i;
const QUESTION_FIELD = /search|quer|question|keyword|term/;

/** The flag, with the columns whose names or first values look like the fields that were not found. */
function suggestion(names: readonly string[], rows: readonly (readonly unknown[])[], layout: Layout): string {
  const known = locateFields(names, layout);
  const used = new Set([...known.values()].flat());
  const columns = names.flatMap((name, position) => {
    const values = rows.map((row) => asText(row[position]) ?? '').filter((value) => value !== '');
    const most = (holds: (value: string) => boolean): boolean => 2 * values.filter(holds).length > values.length;
    const varies = new Set(values).size === values.length;
    return used.has(position) || name.trim() === '' ? [] : [{ name, plain: plainName(name), most, varies }];
  });
  const pairs: string[] = [];
  function offer(field: string, most: number, ...tests: ((column: (typeof columns)[number]) => boolean)[]): void {
    const fit = tests.map((holds) => columns.filter(holds)).find(({ length }) => length > 0);
    if (!fit || known.has(field)) return;
    const chosen = fit.slice(0, most);
    for (const column of chosen) columns.splice(columns.indexOf(column), 1);
    pairs.push(`${field}=${chosen.map(({ name }) => name.trim()).join('+')}`);
  }

  const isCorpus = layout.body === 'text';
  offer(
    'image',
    1,
    ({ most }) => most(hasImageExtension),
    ({ plain }) => IMAGE_FIELD.test(plain),
    ({ most }) => most(isUrl),
  );
  if (isCorpus) {
    offer('text_file', 1, ({ most }) => most((value) => TEXT_NAME.test(value)));
    offer(
      'id',
      1,
      ({ name, varies }) => varies && ID_FIELD.test(name),
      ({ name }) => ID_FIELD.test(name),
    );
  }
  const isProse = ({ most }: (typeof columns)[number]): boolean =>
    most((value) => WORDS.test(value) && /\s/.test(value));
  if (isCorpus) offer('text', 2, (column) => TEXT_FIELD.test(column.plain) || isProse(column));
  else offer('question', 1, ({ plain }) => QUESTION_FIELD.test(plain), isProse);

  const flag = FLAGS[isCorpus ? 'columns' : 'queryColumns'];
  // Names that are a row's values are no header, and would not be the same in the next export.
  const image = names.findIndex((name) => hasImageExtension(name.trim()));
  if (image >= 0) return `If the file has no header, name its columns by number, as in ${flag} image=${image + 1}.`;
  const example = pairs.join(',') || `${layout.body}=COLUMN,image=COLUMN`;
  return `Name the columns, as in ${flag} ${shellWord(example)}.`;
}
