import { pacer } from '../base/pace.js';
import { firstFew } from '../base/wording.js';
import { ColumnMap } from './columns.js';
import { type Fields, IdColumn, isMbeir, type OtherFields, otherFields } from './fields.js';
import { hasImageExtension } from './image-cell.js';
import { ImagePaths, imageFolder, imagesOf, MissingImages } from './image-paths.js';
import { IMAGE_NAMES, type Layout, plainName } from './layout.js';
import type { ReadOptions } from './options.js';
import { pdfCorpus, withPages } from './pdfs.js';
import { type FaultList, Problems, quoted } from './problems.js';
import { imageId, PARENT_FIELD, type Product, Products } from './products.js';
import { readRecords } from './records.js';
import { isUnpublished, SHOPS, shownText } from './shops.js';
import { Unread } from './unread.js';

/** One item of a knowledge base. */
export interface Entry {
  readonly id: string;
  /** Empty for an entry that is an image alone. */
  readonly text: string;
  /** An absolute path. */
  readonly image?: string;
  /** Absent when there are none. */
  readonly fields?: OtherFields;
}

export type CorpusOptions = ReadOptions;

const LAYOUT: Layout = {
  what: 'corpus',
  fields: {
    id: [
      'passage_id',
      'chunk_id',
      'doc_id',
      'document_id',
      'entry_id',
      'kid',
      'did',
      'pid',
      'uid',
      'uuid',
      'key',
      'sku',
    ],
    text: ['passage', 'passage_text', 'content', 'contents', 'page_content', 'body', 'txt', 'description', 'caption'],
    title: [],
    // Read only where --columns names it.
    text_file: [],
    image: IMAGE_NAMES,
    // Hugging Face's imagefolder. In other files it is often the document that a passage came from.
    file_name: ['image_file_name'],
    modality: [],
  },
  required: [['text', 'image']],
  substitutes: { text: ['title', 'file_name', 'text_file'] },
  containers: ['corpus', 'passages', 'documents', 'docs', 'entries'],
  body: 'text',
  presets: SHOPS,
};

/** The title and then the text, as BEIR and MTEB join them. */
function joined(title: string, text: string): string {
  return title === text ? text : `${title} ${text}`.trim();
}

async function textOf(record: Fields, paths: ImagePaths): Promise<{ title: string; text: string }> {
  // A mapping names all that the text is made of.
  const title = record.isMapped('text') && !record.isMapped('title') ? '' : record.plain('title');
  const file = record.isMapped('text_file') ? record.optional('text_file') : '';
  const { shop } = record;
  const shown = shop && (await Promise.all(record.parts('text').map((cell) => shownText(cell, shop))));
  const body = shown ? shown.filter(Boolean).join(' ') : record.optional('text');
  return { title, text: joined(joined(title, body), file && (await paths.readText(file, record))) };
}

/** Its notices come before any fault is thrown, since a field that was not read may be the cause. */
async function readProducts(
  file: string,
  layout: Layout,
  paths: ImagePaths,
  problems: Problems,
  { signal, onNotice, tellsOfTexts }: CorpusOptions & { tellsOfTexts: boolean },
): Promise<Product[]> {
  const [ids, rows, unread] = [new IdColumn(), new Products(), new Unread(file, 'text')];
  let [blank, titled] = [0, 0];
  let shop: Fields | undefined;
  const unpublished = new Set<string>();
  for await (const record of readRecords(file, layout, problems, { signal, onNotice })) {
    const before = problems.count;
    const images = await imagesOf(record, 'image');
    const fileName = record.isMapped('image') ? '' : record.plain('file_name');
    const named = hasImageExtension(fileName) ? fileName : '';
    if (images.length === 0 && named !== '') images.push({ source: named, name: named });
    const { title, text } = await textOf(record, paths);
    const image = images[0]?.source ?? '';
    const hasText = record.has('text') || record.isMapped('text') || record.isMapped('text_file');
    const lacking = image !== '' && text === '' && !hasText && !isMbeir(record);
    // What a shop's other columns hold is known.
    if (record.shop) shop ??= record;
    else unread.add(record, { image, lacking }, ['file_name', ...(title === '' ? ['title'] : [])]);
    if (image === '' && text === '' && problems.count === before) {
      // A shop has such a row for each variant of a product.
      if (record.shop) continue;
      if (record.isEmptyIn(['text', 'text_file', 'title', 'image']) || isMbeir(record)) {
        blank++;
        continue;
      }
      record.required('text');
    }
    // WooCommerce's variation needs no SKU of its own.
    const id =
      record.shop && record.column('Parent')
        ? record.optional('id')
        : ids.read(record, named || (images[0]?.name ?? ''));
    // A SKU names the thing as well as the entry, so queries may be labelled by it.
    const isLabel = record.isMapped('id') || plainName(record.nameOf('id')) === 'sku';
    const kept = [
      'title',
      'file_name',
      'text_file',
      ...(isLabel ? ['id'] : []),
      ...(record.isMapped('text') ? ['text'] : []),
    ];
    if (record.shop && isUnpublished(record.shop, (name) => record.column(name))) unpublished.add(id);
    if (title !== '') titled++;
    const photos = images.map((each) => ({ ...each, record: record.withoutValues() }));
    rows.add({ id, text, fields: otherFields(record, kept).fields, photos, line: record.line }, record);
  }
  const products = rows.all().filter(({ id }) => !unpublished.has(id));
  for (const product of products) product.id = ids.restore(product.id);
  const { images, texts } = await unread.notices(paths);
  const { length } = products;
  const ofTexts = [
    texts,
    titled > 0 &&
      `${file}: ${titled} of ${length} entries have a title, which is embedded before their text. If your system leaves it out, pass --columns title=`,
    shop &&
      `${file}: read as a ${shop.shop} export, with ids from ${quoted(shop.nameOf('id'))}, and texts without their HTML. --columns names others.`,
  ];
  const notices = [
    images,
    ...(tellsOfTexts ? ofTexts : []),
    ids.counted &&
      `${file}: no ids were found, so entries go by their row's number, from 1. --columns id=COLUMN names them.`,
    unpublished.size > 0 &&
      `${file}: left out ${unpublished.size} products that the shop does not show, such as drafts.`,
    blank > 0 && `${file}: left out ${blank} of ${blank + length} entries, for having no text or image.`,
  ];
  for (const notice of notices) if (notice) onNotice?.(notice);
  return products;
}

/** What became of the images. */
interface Tally {
  found: number;
  /** Each notes one that is not there. */
  readonly absent: (() => void)[];
  /** The places and causes of those that `skipMissing` left out. */
  readonly skipped: string[];
}

/** An entry for each image of each product. With `dropsLost`, one whose image is not there comes without it. */
async function entriesOf(
  products: readonly Product[],
  paths: ImagePaths,
  { skipMissing, signal, dropsLost }: CorpusOptions & { dropsLost: boolean },
): Promise<{ entries: Entry[]; tally: Tally }> {
  const entries: Entry[] = [];
  const tally: Tally = { found: 0, absent: [], skipped: [] };
  let ids: ReadonlySet<string> | undefined;
  const pace = pacer();
  for (const { id, text, fields, photos } of products) {
    signal?.throwIfAborted();
    await pace();
    const images = new Map<string, { record: Fields; isLost: boolean }>();
    for (const { source, record } of photos) {
      const { path, fault, failure } = await paths.locate(source, record);
      if (skipMissing && failure) tally.skipped.push(failure);
      else if (!images.has(path)) {
        images.set(path, { record, isLost: fault !== undefined && dropsLost });
        if (fault) tally.absent.push(fault);
        else tally.found++;
      }
    }
    const others = images.size > 1 ? { fields: { ...fields, [PARENT_FIELD]: id } } : fields && { fields };
    if (images.size === 0 && (text !== '' || photos.length === 0)) entries.push({ id, text, ...others });
    for (const [position, [image, { record, isLost }]] of [...images].entries()) {
      const entry = { id: imageId(id, position), text, ...(!isLost && { image }), ...others };
      entries.push(entry);
      if (position === 0) continue;
      ids ??= new Set(products.map((product) => product.id));
      if (ids.has(entry.id)) record.complain(`its image's id ${quoted(entry.id)} is another record's. Change that.`);
    }
  }
  return { entries, tally };
}

function groupsNotice(file: string, entries: readonly Entry[]): string | undefined {
  const [first, ...more] = entries.filter(({ id, fields }) => fields?.[PARENT_FIELD] === id);
  const count = more.length > 0 ? `${more.length + 1} ids have` : 'one id has';
  return (
    first &&
    `${file}: ${count} several images. Each is an entry, such as ${quoted(imageId(first.id, 1))}, and those of one id are one group.`
  );
}

/**
 * Reads a corpus file, or a folder of photos and texts. One error lists its repeated ids, missing fields and missing images.
 * With `keep`, a file's entry whose image is not found has the path where it should be, unless no image is found,
 * and there is no notice about texts.
 * With `faults`, that error is left there, and the entries come without their missing images, for further checks.
 */
export async function readCorpus(
  file: string,
  options: CorpusOptions = {},
  ifMissing: 'refuse' | 'keep' = 'refuse',
  faults?: FaultList,
): Promise<Entry[]> {
  const { columnMap = new ColumnMap(options), onNotice } = options;
  const isStrict = ifMissing === 'refuse';
  const pdf = await pdfCorpus(file);
  if (pdf) {
    if (!options.columnMap) columnMap.check();
    return await withPages(pdf, file, { ...options, faults });
  }
  const [problems, missing] = [new Problems(file), new MissingImages()];
  const paths = new ImagePaths(file, await imageFolder(options.images), missing);
  const layout = columnMap.apply(LAYOUT, file);
  const products = await readProducts(file, layout, paths, problems, { ...options, tellsOfTexts: isStrict });
  if (!options.columnMap) columnMap.check();
  const sources = products.flatMap(({ photos }) => photos.map(({ source }) => source));
  await paths.fetch(sources, options);
  const { entries, tally } = await entriesOf(products, paths, { ...options, dropsLost: faults !== undefined });

  const { found, absent, skipped } = tally;
  if (isStrict || found === 0) for (const note of absent) note();
  paths.complainOfUrls(', or --columns image= to read the texts alone');
  missing.complain(entries.length, 'entries', 'Name the folder that the paths start from with --images.');
  const causes = firstFew(skipped, 3, '; ');
  // With none fetched the fault is in the set-up, and the texts must not pass for the corpus.
  if (causes && found === 0) {
    problems.addPlaced(`${file}: no image could be fetched (${causes}). Leave out --skip-missing to see the remedy.`);
  } else if (causes) {
    onNotice?.(
      `${file}: left out ${skipped.length} of ${skipped.length + found} images, which were not fetched (${causes}).`,
    );
  }
  const groups = isStrict && groupsNotice(file, entries);
  if (groups) onNotice?.(groups);
  problems.throwIfAny(faults);
  if (entries.length === 0) throw problems.fatal(undefined, 'no entry has a text or an image. Name another file.');
  return isStrict ? await withPages(entries, file, { ...options, faults }) : entries;
}
