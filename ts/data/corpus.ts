import { firstFew } from '../base/wording.js';
import { ColumnMap } from './columns.js';
import { type Fields, IdColumn, isMbeir, type OtherFields, otherFields } from './fields.js';
import { hasImageExtension } from './image-cell.js';
import { ImagePaths, imageFolder, imagesOf, MissingImages } from './image-paths.js';
import { IMAGE_NAMES, IMAGE_URL_NAMES, type Layout, plainName } from './layout.js';
import type { ReadOptions } from './options.js';
import { pdfCorpus, withPages } from './pdfs.js';
import { type FaultList, Problems, quoted } from './problems.js';
import { imageId, PARENT_FIELD, type Product, Products } from './products.js';
import { readRecords } from './records.js';
import { SHOPS, shownText } from './shops.js';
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
  const text = joined(joined(title, record.optional('text')), file && (await paths.readText(file, record)));
  return { title, text: record.shop ? await shownText(text) : text };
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
    if (title !== '') titled++;
    const photos = images.map((each) => ({ ...each, record: record.withoutValues() }));
    rows.add({ id, text, fields: otherFields(record, kept).fields, photos, line: record.line }, record);
  }
  const products = rows.all();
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
    blank > 0 && `${file}: left out ${blank} of ${blank + length} entries, for having no text or image.`,
  ];
  for (const notice of notices) if (notice) onNotice?.(notice);
  return products;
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
  const {
    columnMap = new ColumnMap({ columns: options.columns }),
    fetchImages,
    skipMissing,
    signal,
    onNotice,
  } = options;
  const pdf = await pdfCorpus(file);
  if (pdf) {
    if (!options.columnMap) columnMap.check();
    return await withPages(pdf, file, { ...options, faults });
  }
  const problems = new Problems(file);
  const missing = new MissingImages();
  const paths = new ImagePaths(file, await imageFolder(options.images), missing);
  const fields = { ...LAYOUT.fields, image: [...IMAGE_NAMES, ...(fetchImages ? IMAGE_URL_NAMES : [])] };
  const layout = columnMap.apply({ ...LAYOUT, fields }, file);
  const products = await readProducts(file, layout, paths, problems, {
    ...options,
    tellsOfTexts: ifMissing !== 'keep',
  });
  if (!options.columnMap) columnMap.check();
  await paths.fetch(
    products.flatMap(({ photos }) => photos.map(({ source }) => source)),
    options,
  );

  const entries: Entry[] = [];
  const own = new Set(products.map(({ id }) => id));
  const [absent, unfetched]: [(() => void)[], string[]] = [[], []];
  let found = 0;
  for (const { id, text, fields: given, photos } of products) {
    signal?.throwIfAborted();
    const images = new Map<string, { record: Fields; isLost: boolean }>();
    for (const { source, record } of photos) {
      const { path, fault, failure } = await paths.locate(source, record);
      if (fault) absent.push(...(skipMissing && failure ? [] : [fault]));
      else found++;
      if (skipMissing && failure) unfetched.push(failure);
      else if (!images.has(path)) images.set(path, { record, isLost: Boolean(fault && faults) });
    }
    const others = images.size > 1 ? { fields: { ...given, [PARENT_FIELD]: id } } : given && { fields: given };
    if (images.size === 0 && (text !== '' || photos.length === 0)) entries.push({ id, text, ...others });
    for (const [position, [image, { record, isLost }]] of [...images].entries()) {
      const entry = { id: imageId(id, position), text, ...(!isLost && { image }), ...others };
      if (position > 0 && own.has(entry.id))
        record.complain(`its image's id ${quoted(entry.id)} is another record's. Change that.`);
      entries.push(entry);
    }
  }
  if (ifMissing === 'refuse' || found === 0) for (const note of absent) note();
  paths.complainOfUrls(', or --columns image= to read the texts alone');
  missing.complain(entries.length, 'entries', 'Name the folder that the paths start from with --images.');
  if (unfetched.length > 0) {
    const list = `${firstFew(unfetched, 3, '; ')}`;
    // With none fetched the fault is in the set-up, and the texts must not pass for the corpus.
    if (found === 0)
      problems.addPlaced(`${file}: no image could be fetched (${list}). Run it without --skip-missing for the remedy.`);
    else
      onNotice?.(
        `${file}: left out ${unfetched.length} of ${unfetched.length + found} images, which were not fetched (${list}).`,
      );
  }
  const several = entries.filter(({ id, fields }) => fields?.[PARENT_FIELD] === id);
  if (several[0] && ifMissing !== 'keep') {
    const example = quoted(imageId(several[0].id, 1));
    onNotice?.(
      `${file}: ${several.length} of ${products.length} ids have several images. Each image is an entry, such as ${example}, and those of one id are one group.`,
    );
  }
  problems.throwIfAny(faults);
  if (entries.length === 0) throw problems.fatal(undefined, 'no entry has a text or an image. Name another file.');
  return ifMissing === 'keep' ? entries : await withPages(entries, file, { ...options, faults });
}
