/** HTML that is safe as it stands. The class is not exported, so only the `html` template makes one. */
class Markup {
  readonly #source: string;

  constructor(source: string) {
    this.#source = source;
  }

  toString(): string {
    return this.#source;
  }
}

export type { Markup };

/** What a template may hold. `false` and `undefined` leave nothing, so that `condition && part` works. */
export type Content = Markup | string | number | false | undefined | readonly Content[];

/** Builds HTML, escaping every value that is not itself built here. Quote each attribute that takes a value. */
export function html(literals: TemplateStringsArray, ...values: readonly Content[]): Markup {
  return new Markup(literals.map((literal, index) => literal + serialise(values[index])).join(''));
}

/**
 * An override or an isolate that is left open turns the rest of its sentence around, figures and all. The single
 * direction marks stay, since right-to-left passages need them and they act as one letter would.
 */
const CONTROLS = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

function serialise(content: Content): string {
  if (content === false || content === undefined) return '';
  if (content instanceof Markup) return content.toString();
  if (typeof content === 'object') return content.map(serialise).join('');
  return String(content)
    .replace(/[\v\f\u0085]|\r\n?/g, '\n')
    .replace(CONTROLS, '')
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
