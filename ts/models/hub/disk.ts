import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { replaceFile } from '../../store/write.js';

/** A file's size, or undefined for anything else, a dangling link included. */
export async function sizeOf(path: string): Promise<number | undefined> {
  const found = await stat(path).catch(() => undefined);
  return found?.isFile() ? found.size : undefined;
}

export async function isFile(path: string): Promise<boolean> {
  return (await sizeOf(path)) !== undefined;
}

export async function filesIn(folder: string): Promise<string[]> {
  const names = await readdir(folder);
  const kept = await Promise.all(names.map((name) => isFile(join(folder, name))));
  return names.filter((_, index) => kept[index]).sort();
}

export function isOnnx(name: string): boolean {
  return /\.onnx$/i.test(name);
}

/** The ONNX files in a folder and in one folder inside it. */
export async function onnxFilesIn(folder: string, inner = 'onnx'): Promise<string[]> {
  const list = (path: string): Promise<string[]> => filesIn(path).catch(() => []);
  const nested = (await list(join(folder, inner))).map((name) => `${inner}/${name}`);
  // macOS leaves a ._ file beside each one that it copies to another file system.
  return [...(await list(folder)), ...nested].filter((name) => isOnnx(name) && !/(^|\/)\._/.test(name));
}

/** One field of a JSON file, or undefined where the file is missing or damaged. */
export async function jsonField(path: string, field: string): Promise<unknown> {
  try {
    return JSON.parse(await readFile(path, 'utf8'))[field];
  } catch {
    return undefined;
  }
}

/** Has `create` make the file under another name, so that no other process sees half of it. */
export async function placeAtomically(path: string, create: (draft: string) => Promise<void>): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await create(draft);
    await replaceFile(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
