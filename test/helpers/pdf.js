/** Writes small PDFs. */
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratch } from './files.js';

export const stream = (content, entries = '') => ({ content, entries });

/** Fills a rectangle. The colour is as in `1 0 0`. */
export const filled = (colour, box = '0 0 9999 9999') => `${colour} rg ${box} re f`;

// The format's first scheme of encryption: RC4 with a key of 40 bits.

const PADDING = Buffer.from('28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a', 'hex');
const md5 = (...parts) => createHash('md5').update(Buffer.concat(parts)).digest();
const padded = (password) => Buffer.concat([Buffer.from(password), PADDING], 32);

function rc4(key, data) {
  const state = Array.from({ length: 256 }, (_, index) => index);
  const swap = (a, b) => ([state[a], state[b]] = [state[b], state[a]]);
  for (let [i, j] = [0, 0]; i < 256; i++) {
    j = (j + state[i] + key[i % key.length]) & 255;
    swap(i, j);
  }
  let j = 0;
  return data.map((byte, index) => {
    const i = (index + 1) & 255;
    j = (j + state[i]) & 255;
    swap(i, j);
    return byte ^ state[(state[i] + state[j]) & 255];
  });
}

/** The owner's password forbids everything. An empty `password` is asked of nobody. */
function encryption(password) {
  const owner = rc4(md5(padded('owner')).subarray(0, 5), padded(password));
  const key = md5(padded(password), owner, Buffer.from('c0ffffff', 'hex'), Buffer.from('id')).subarray(0, 5);
  const keys = `/O <${owner.toString('hex')}> /U <${rc4(key, PADDING).toString('hex')}>`;
  return {
    trailer: `/ID [(id) (id)] /Encrypt << /Filter /Standard /V 1 /R 2 /P -64 ${keys} >>`,
    encrypt: (number, bytes) => rc4(md5(key, Buffer.from([number, 0, 0, 0, 0])).subarray(0, 10), bytes),
  };
}

/**
 * A page is its content, or `{ content, entries, size }` with its size in points. `objects` are numbered from 3, and
 * `catalog` holds more entries of the catalog.
 */
export function pdf(pages, { objects = [], catalog = '', password } = {}) {
  const first = 3 + objects.length;
  const kids = pages.map((_, index) => `${first + 2 * index} 0 R`).join(' ');
  const all = [
    `<< /Type /Catalog /Pages 2 0 R ${catalog} >>`,
    `<< /Type /Pages /Count ${pages.length} /Kids [${kids}] >>`,
    ...objects,
    ...pages.flatMap((page, index) => {
      const { content = '', entries = '', size = [30, 20] } = typeof page === 'string' ? { content: page } : page;
      const own = `/MediaBox [0 0 ${size.join(' ')}] /Contents ${first + 2 * index + 1} 0 R`;
      return [`<< /Type /Page /Parent 2 0 R ${own} ${entries} >>`, stream(content)];
    }),
  ];
  const { trailer = '', encrypt = (_, bytes) => bytes } = password === undefined ? {} : encryption(password);
  let text = '%PDF-1.7\n';
  const places = all.map((object, index) => {
    const place = text.length;
    const data = encrypt(index + 1, Buffer.from(object.content ?? '', 'latin1')).toString('latin1');
    const body =
      typeof object === 'string'
        ? object
        : `<< ${object.entries} /Length ${data.length} >>\nstream\n${data}\nendstream`;
    text += `${index + 1} 0 obj\n${body}\nendobj\n`;
    return `${String(place).padStart(10, '0')} 00000 n \n`;
  });
  const table = `xref\n0 ${all.length + 1}\n0000000000 65535 f \n${places.join('')}`;
  const end = `trailer\n<< /Size ${all.length + 1} /Root 1 0 R ${trailer} >>\nstartxref\n${text.length}\n%%EOF\n`;
  return Buffer.from(text + table + end, 'latin1');
}

export function saved(bytes, name = 'file.pdf', folder = scratch()) {
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}
