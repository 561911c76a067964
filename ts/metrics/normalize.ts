const PUNCTUATION = /[;/[\]"{}()=+\\_\-><@`,?!]/g;

const ARTICLES = new Set(['a', 'an', 'the']);

const NUMBER_WORDS = 'zero one two three four five six seven eight nine ten'.split(' ');

/** The contractions that the official VQA scorer restores. It leaves out those that are words too, as "its" is. */
const CONTRACTIONS = `
  ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
  he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't needn't not've
  o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
  someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've
  there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's
  what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
  wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've`
  .trim()
  .split(/\s+/);

/** Each spelling of `word` with one apostrophe left out. */
function misspellings(word: string): string[] {
  return [...word.matchAll(/'/g)].map(({ index }) => word.slice(0, index) + word.slice(index + 1));
}

const REPLACEMENTS = new Map<string, string>([
  ['none', '0'],
  ...NUMBER_WORDS.map((word, value) => [word, String(value)] as const),
  ...CONTRACTIONS.flatMap((word) => misspellings(word).map((wrong) => [wrong, word] as const)),
  // The official table has this one pair the other way round.
  ["somebody'd", 'somebodyd'],
]);

/** An answer as the official VQA scorer compares it. Full stops after the first `mostPeriods` are kept. */
export function normalizeAnswer(text: string, mostPeriods: number = Number.POSITIVE_INFINITY): string {
  let periods = 0;
  const line = text.replace(/[\n\t]/g, ' ').trim();
  // A mark parts two words, unless it also stands beside a space somewhere or the text has a number such as 1,000.
  const groupsDigits = /\d,\d/.test(line);
  const isDropped = (mark: string) => groupsDigits || line.includes(`${mark} `) || line.includes(` ${mark}`);
  const dropped = new Set([...new Set(line.match(PUNCTUATION))].filter(isDropped));
  return line
    .replace(PUNCTUATION, (mark) => (dropped.has(mark) ? '' : ' '))
    .replace(/\.(?!\d)/g, (period) => (periods++ < mostPeriods ? '' : period))
    .toLowerCase()
    .split(/\s+/)
    .filter((word) => word !== '' && !ARTICLES.has(word))
    .map((word) => REPLACEMENTS.get(word) ?? word)
    .join(' ');
}
