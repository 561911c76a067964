import { Presets, SingleBar } from 'cli-progress';
import { roughly } from '../base/duration.js';
import type { Progress } from '../base/task.js';
import { plain } from '../report/plain.js';
import { writeErr } from './streams.js';

/** A phase that ends sooner than this is never shown. */
const QUIET_MS = 700;
/** Where there is no terminal to redraw in, a line is printed this often. */
const LOG_EVERY_MS = 10_000;

interface Phase {
  readonly label: string;
  readonly started: number;
  readonly from: number;
  printed?: number;
  bar?: SingleBar | undefined;
}

function describe({ done, total, unit }: Progress, { started, from }: Phase): string {
  const seconds = (performance.now() - started) / 1000;
  const rate = (done - from) / seconds;
  const [scale, name] = unit === 'bytes' ? [1e6, 'MB'] : [1, unit];
  const time =
    done >= total ? `took ${roughly(seconds)}` : rate > 0 ? `${roughly((total - done) / rate)} left` : 'starting';
  return `${Math.round(done / scale)}/${Math.round(total / scale)} ${name}, ${(rate / scale).toFixed(1)}/s, ${time}`;
}

/** Progress and notices on stderr: a bar in a terminal, and now and then a line in a log. */
export class Display {
  #phase: Phase | undefined;

  readonly onProgress = (progress: Progress): void => {
    const now = performance.now();
    const label = plain(progress.label);
    if (this.#phase?.label !== label) this.close();
    this.#phase ??= { label, started: now, from: progress.done };
    const phase = this.#phase;
    const finished = progress.done >= progress.total;
    if (now - phase.started >= QUIET_MS) {
      const status = describe(progress, phase);
      if (process.stderr.isTTY) {
        phase.bar ??= this.#startBar(progress.total);
        phase.bar.update(progress.done, { label, status });
      } else if (finished || now - (phase.printed ?? -LOG_EVERY_MS) >= LOG_EVERY_MS) {
        phase.printed = now;
        writeErr(`${label}: ${status}\n`);
      }
    }
    if (finished) this.close();
  };

  readonly onNotice = (message: string): void => {
    this.#stopBar();
    writeErr(`${plain(message)}\n`);
  };

  /** Clears the bar's line for stdout, if they share a terminal. The bar comes back at its next update. */
  makeRoom(): void {
    if (this.#phase?.bar && process.stdout.isTTY) {
      process.stderr.cursorTo(0);
      process.stderr.clearLine(1);
    }
  }

  close(): void {
    this.#stopBar();
    this.#phase = undefined;
  }

  #startBar(total: number): SingleBar {
    const bar = new SingleBar(
      { format: '{label} {bar} {status}', barsize: 20, linewrap: true, forceRedraw: true },
      Presets.shades_classic,
    );
    bar.start(total, 0, { label: '', status: '' });
    return bar;
  }

  #stopBar(): void {
    this.#phase?.bar?.stop();
    if (this.#phase) this.#phase.bar = undefined;
  }
}
