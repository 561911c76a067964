/** Reads a chat completion. Servers leave out or reshape most fields, so each is taken only where it makes sense. */
import { z } from 'zod';
import { sum } from '../../../base/arrays.js';
import type { Reply } from '../model.js';

export const UNDETERMINED = {
  empty: 'the reply was empty',
  refused: 'the model refused',
  moderated: "the server's moderation blocked it",
  outOfTokens: 'the reply ran out of tokens before an answer',
  unreadable: 'the reply could not be read',
} as const;

const TOKEN = z.object({ token: z.string(), logprob: z.number().catch(Number.NEGATIVE_INFINITY) });
const POSITION = TOKEN.extend({ top_logprobs: z.array(TOKEN).catch([]) });
const PART = z.object({
  type: z.string().catch('text'),
  text: z.string().catch(''),
  thought: z.boolean().catch(false),
});
const CHOICE = z.object({
  finish_reason: z.string().catch(''),
  message: z
    .object({
      content: z.union([z.string(), z.array(PART)]).nullish(),
      refusal: z.string().catch(''),
      reasoning: z.string().catch(''),
      reasoning_content: z.string().catch(''),
    })
    .nullish(),
  logprobs: z.object({ content: z.array(POSITION) }).catch({ content: [] }),
});
const COMPLETION = z.object({ choices: z.array(CHOICE) });
const USAGE = z.object({ usage: z.object({ prompt_tokens: z.number().positive() }) });
const REASONING_USAGE = z.object({
  usage: z.union([
    z.object({ completion_tokens_details: z.object({ reasoning_tokens: z.number().positive() }) }),
    // Gemini counts its reasoning in the total alone.
    z
      .object({ prompt_tokens: z.number(), completion_tokens: z.number(), total_tokens: z.number() })
      .refine((usage) => usage.total_tokens > usage.prompt_tokens + usage.completion_tokens),
  ]),
});

/** All up to the last closing tag, as a chat template may have opened the block; or a block that was cut short. */
const REASONING = /^.*<\/(?:think|thinking|thought)>|<(?:think|thinking|thought)>.*$/gs;
/** Declining the task. "I cannot tell from the passages" is an answer, and a wrong one. */
const REFUSAL =
  /^(?:(?:I(?:['’]m| am) )?sorry|I apologi[sz]e|unfortunately)?[,.]? ?(?:but )?I(?: can['’]t| cannot| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to) (?:help|assist|comply|fulfil|identify (?:real )?(?:people|individuals))/i;
/** Below this share for the two words together, the model was not answering yes or no. */
const LEAST_YES_OR_NO = 0.05;

export function readReply(body: unknown, yesOrNo: boolean): Reply {
  const undetermined = (why: keyof typeof UNDETERMINED) => ({ text: null, undetermined: UNDETERMINED[why] });
  const choices = COMPLETION.safeParse(body).data?.choices;
  if (!choices) return undetermined('unreadable');
  const [choice] = choices;
  if (!choice) return undetermined('refused');
  const { message, finish_reason: finish, logprobs } = choice;
  if (/content_filter|safety|prohibited|recitation/i.test(finish)) return undetermined('moderated');
  const content = message?.content ?? '';
  const parts = typeof content === 'string' ? [{ type: 'text', text: content, thought: false }] : content;
  const text = parts
    .map((part) => (/^(output_)?text$/.test(part.type) && !part.thought ? part.text : ''))
    .join('')
    .replace(REASONING, '')
    .trim();
  if (message?.refusal || parts.some(({ type }) => type === 'refusal') || REFUSAL.test(text)) {
    return undetermined('refused');
  }
  if (text === '') return undetermined(finish === 'length' ? 'outOfTokens' : message ? 'empty' : 'refused');
  const yes = yesOrNo ? chanceOfYes(logprobs.content) : undefined;
  return yes === undefined ? { text } : { text, yes };
}

/** Whether the model is seen to have spent tokens on reasoning. */
export function showsReasoning(body: unknown): boolean {
  const message = COMPLETION.safeParse(body).data?.choices[0]?.message;
  const content = message?.content ?? '';
  const inContent =
    typeof content === 'string'
      ? content.search(REASONING) >= 0
      : content.some(({ type, thought }) => thought || /thinking|reasoning/.test(type));
  return (
    inContent || Boolean(message?.reasoning || message?.reasoning_content) || REASONING_USAGE.safeParse(body).success
  );
}

/** Whether reasoning, seen or hidden, took tokens that the answer needed. `maxTokens` is the answer's own limit. */
export function cutByReasoning(body: unknown, maxTokens: number): boolean {
  const choice = COMPLETION.safeParse(body).data?.choices[0];
  if (choice?.finish_reason !== 'length') return false;
  if (!choice.message?.content) return true;
  const words = readReply(body, false).text?.match(/\S+/g)?.length ?? 0;
  return words < maxTokens && showsReasoning(body);
}

/** How many tokens the server says that it read. */
export function promptTokens(body: unknown): number | undefined {
  return USAGE.safeParse(body).data?.usage.prompt_tokens;
}

/** At the answer's first word, over every spelling of the two. */
function chanceOfYes(positions: readonly z.infer<typeof POSITION>[]): number | undefined {
  // Ġ and Ċ are how byte-level vocabularies spell a space and a newline.
  const word = (token: string) => token.replace(/[^\p{L}\p{N}]|[ĠĊ]/gu, '').toLowerCase();
  const answer = positions.slice(positions.findLastIndex(({ token }) => token.includes('</think>')) + 1);
  const first = answer.find(({ token }) => word(token) !== '');
  if (!first || first.top_logprobs.length === 0) return undefined;
  const share = (wanted: string) =>
    sum(first.top_logprobs.filter(({ token }) => word(token) === wanted).map(({ logprob }) => Math.exp(logprob)));
  const [yes, no] = [share('yes'), share('no')];
  return yes + no >= LEAST_YES_OR_NO ? yes / (yes + no) : undefined;
}
