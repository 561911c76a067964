/** What generators and captioners have in common, whether they run in this process or behind an endpoint. */
import type { Device } from '../../graph/gpu/device.js';
import type { Stage } from '../../graph/stage.js';
import type { RawImage } from '../../image/image.js';
import type { Precision } from '../tower.js';

/** Text stays text: nothing in it is read as a control token. */
export type Part = { readonly text: string } | { readonly image: RawImage };

/** One user turn, answered greedily. */
export interface Prompt {
  readonly parts: readonly Part[];
  readonly maxTokens: number;
  /** The flag that sets `maxTokens`, for messages. Default: `--max-tokens`. */
  readonly maxTokensFlag?: string | undefined;
  /** Asks for `Reply.yes` too. */
  readonly yesOrNo?: boolean | undefined;
  /** What the text was filled in from. */
  readonly grounds?: {
    readonly question: string;
    readonly passages: readonly { readonly id: string; readonly text: string }[];
    /** Set where the query has no image, so that any among the parts are retrieved entries'. */
    readonly typed?: true | undefined;
  };
}

/** An empty reply or a refusal is undetermined: neither right nor wrong. A fault of the server is thrown. */
export type Reply =
  | {
      /** Trimmed, and never empty. */
      readonly text: string;
      /** The probability of "yes" against "no", where the model gives it. */
      readonly yes?: number | undefined;
    }
  | { readonly text: null; readonly undetermined: string };

/** All that the decoder reads of an image: `tokens` vectors of `width` values. */
export interface VisionTower {
  readonly tokens: number;
  readonly width: number;
  /** From an image's own levels to its tokens, end to end in one row, with the backward pass. */
  stage(precision: Precision, device: Device): Promise<Stage>;
  /** What one image's forward pass keeps for the backward pass. */
  tapeBytes(): number;
}

export interface VisionLanguageModel extends Disposable {
  /** For reports. It holds no secret. */
  readonly name: string;
  /** Differs whenever a reply could, so it keys caches and is pinned in a run. It holds no secret. */
  readonly identity: string;
  /** For a model on the hub, the commit that was loaded. */
  readonly commit?: string | undefined;
  /** Whether a reply depends on `Prompt.grounds` too. */
  readonly readsGrounds?: true;
  /** Only a model in this process has it. */
  readonly vision?: VisionTower | undefined;
  /** May be called many times at once: the model bounds its own concurrency. */
  ask(prompt: Prompt, signal?: AbortSignal): Promise<Reply>;
}
