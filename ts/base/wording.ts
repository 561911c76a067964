/** Pieces of messages. */

/** `--image-root` for `imageRoot`. */
export function flagOf(option: string): string {
  return `--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** The first `most` items and a count of the rest, as in "a, b, and 3 more". */
export function firstFew(items: readonly string[], most: number, separator = ', '): string {
  const more = items.length > most ? [`and ${items.length - most} more`] : [];
  return [...items.slice(0, most), ...more].join(separator);
}

/** The statements whose condition holds. */
export function those(...statements: readonly (readonly [holds: boolean, statement: string])[]): string[] {
  return statements.filter(([holds]) => holds).map(([, statement]) => statement);
}
