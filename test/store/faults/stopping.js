/** Runs a job in this process, and notes what it says and does. */
import { readFileSync, writeFileSync } from 'node:fs';

/** `stopAt` is a phase's label and a count. `from` gives, for each phase that had work, the count that it began at. */
export async function watch(job, options, [label, count] = []) {
  const [stop, notices, from] = [new AbortController(), [], {}];
  let stopped;
  const onProgress = (progress) => {
    from[progress.label] ??= progress.done;
    if (progress.label !== label || progress.done < count) return;
    stopped = progress.done;
    stop.abort();
  };
  const onNotice = (notice) => notices.push(notice);
  const result = await job({ ...options, signal: stop.signal, onProgress, onNotice }).catch((error) => {
    if (error.name !== 'AbortError') throw error;
  });
  if (label && result) throw new Error(`The job ended without stopping at "${label}".`);
  return { result, notices, from, stopped };
}

/** Flips one bit, at a share of the file's length. */
export function flip(path, share = 0.5) {
  const bytes = readFileSync(path);
  bytes[Math.floor(bytes.length * share)] ^= 1;
  writeFileSync(path, bytes);
}
