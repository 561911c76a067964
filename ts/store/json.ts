import type { ZodType } from 'zod';

/** Parses stored JSON. `damaged` turns the first fault, given in a few words, into the error to throw. */
export function parseStored<T>(text: string, schema: ZodType<T>, damaged: (fault: string) => Error): T {
  let value: unknown;
  try {
    value = JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    throw damaged('not valid JSON');
  }
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw damaged([issue?.path.join('.'), issue?.message].filter(Boolean).join(': '));
}
