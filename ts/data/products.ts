/** Gathers the rows of one product, and makes an entry of each of its images. */
import type { Fields, OtherFields } from './fields.js';
import type { ImageRef } from './image-cell.js';
import { quoted } from './problems.js';

/** Each entry of a product with several images has this field, whose value is the product's id. */
export const PARENT_FIELD = 'parent entry';

interface Photo extends ImageRef {
  readonly source: string;
  /** The row that names it. */
  readonly record: Fields;
}

export interface Product {
  id: string;
  text: string;
  fields: OtherFields | undefined;
  readonly photos: Photo[];
  readonly line: number;
}

export class Products {
  readonly #byId = new Map<string, Product>();
  /** By what WooCommerce's variations call their product. */
  readonly #byAlias = new Map<string, Product>();
  readonly #variations: { parent: string; row: Product; record: Fields }[] = [];

  /** Rows with one id are one product if they name an image, and no two of their texts differ. */
  add(row: Product, record: Fields): void {
    const parent = record.shop === 'WooCommerce' ? record.column('Parent') : '';
    if (parent !== '') this.#variations.push({ parent, row, record: record.withoutValues() });
    else this.#merge(row, record);
    if (record.shop !== 'WooCommerce' || parent !== '') return;
    const product = this.#byId.get(row.id) ?? row;
    for (const alias of [record.column('SKU'), `id:${record.column('ID')}`]) this.#byAlias.set(alias, product);
  }

  /** In the order of their first rows. A variation gives its images to its product, or stands alone if that is absent. */
  all(): Product[] {
    for (const { parent, row, record } of this.#variations.splice(0)) {
      const product = this.#byAlias.get(parent);
      if (product) product.photos.push(...row.photos);
      else if (row.id === '') record.complain(`its parent ${quoted(parent)} is not in the file. Export that too.`);
      else this.#merge(row, record);
    }
    return [...this.#byId.values()];
  }

  #merge(row: Product, record: Fields): void {
    const first = this.#byId.get(row.id);
    if (!first) this.#byId.set(row.id, row);
    // An empty id is a fault already.
    if (!first || row.id === '') return;
    const hasImage = first.photos.length + row.photos.length > 0;
    if (!hasImage || (row.text !== '' && first.text !== '' && row.text !== first.text)) {
      const why = hasImage ? ', with another text' : '';
      record.complain(`id ${quoted(row.id)} is already used ${record.mention(first.line)}${why}. Change one.`);
    }
    first.text ||= row.text;
    if (row.fields) first.fields = { ...row.fields, ...first.fields };
    first.photos.push(...row.photos);
  }
}

/** The first image has the product's id, so that whatever names the product finds an entry. The second is `id#2`. */
export function imageId(id: string, position: number): string {
  return position === 0 ? id : `${id}#${position + 1}`;
}

export function hasGroups(entries: readonly { readonly fields?: OtherFields }[]): boolean {
  return entries.some(({ fields }) => fields?.[PARENT_FIELD] !== undefined);
}
