import { decodeImage } from './decode.js';

/** Whether the whole file decodes. */
export function isReadable(file: string): Promise<boolean> {
  return decodeImage(file).then(
    () => true,
    () => false,
  );
}
