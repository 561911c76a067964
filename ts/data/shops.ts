/** The product exports of shops. Their texts are HTML, and a product may take several rows. */
import { lazy } from '../base/lazy.js';
import type { Preset } from './layout.js';

function preset(name: string, signature: string[], columns: Record<string, string>): Preset {
  return { name, signature, mappings: Object.entries(columns).map(([field, each]) => ({ field, columns: each })) };
}

export const SHOPS: readonly Preset[] = [
  preset('Shopify', ['Handle', 'Title', 'Image Src'], {
    id: 'Handle',
    text: 'Title+Body (HTML)',
    image: 'Image Src+Variant Image',
  }),
  preset('Shopify', ['URL handle', 'Title', 'Product image URL'], {
    id: 'URL handle',
    text: 'Title+Description',
    image: 'Product image URL+Variant image URL',
  }),
  preset('WooCommerce', ['Type', 'SKU', 'Name', 'Images'], {
    text: 'Name+Short description+Description',
    image: 'Images',
  }),
  preset('Google Merchant', ['id', 'title', 'description', 'image_link'], {
    text: 'title+description',
    image: 'image_link+additional_image_link',
  }),
];

/** Whether a product's row says that the shop does not show it. */
export function isUnpublished(shop: string, column: (name: string) => string): boolean {
  if (shop === 'WooCommerce')
    return column('Parent') === '' && ['0', '-1'].includes(column('Published').replace("'", ''));
  return shop === 'Shopify' && ['draft', 'archived'].includes(column('Status').toLowerCase());
}

const loadParser = lazy(() => import('htmlparser2'));
const INLINE = new Set('a abbr b code em font i mark s small span strong sub sup u'.split(' '));
const UNSEEN = new Set(['script', 'style', 'template']);

/** Without one of these, a "<" is a character of the text, as in "Cable <USB-C>". */
const MARKUP = /<\/[a-z]\w*\s*>|<(br|p|li|img|hr)\b/i;

/** The words that a page would show of one cell, on one line. WooCommerce writes a line's end as a backslash and an n. */
export async function shownText(cell: string, shop: string): Promise<string> {
  const lines = shop === 'WooCommerce' ? cell.replaceAll('\\n', '\n') : cell;
  const html = MARKUP.test(lines) ? lines : lines.replaceAll('<', '&lt;');
  const { Parser } = await loadParser();
  let [text, unseen] = ['', 0];
  const atTag = (step: number) => (name: string) => {
    if (UNSEEN.has(name)) unseen += step;
    if (!INLINE.has(name)) text += ' ';
  };
  const ontext = (words: string): void => {
    if (unseen === 0) text += words;
  };
  new Parser({ onopentagname: atTag(1), onclosetag: atTag(-1), ontext }).end(html);
  return text.replace(/\s+/g, ' ').trim();
}
