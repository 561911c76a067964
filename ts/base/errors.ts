/** The caller's arguments or files are at fault. The command line exits with 2. */
export class InputError extends Error {
  override readonly name = 'InputError';
}

/** The machine, the disk or the network is at fault. The command line exits with 3. */
export class EnvironmentError extends Error {
  override readonly name = 'EnvironmentError';
}

// Each of these keeps its parent's `name`, which callers compare. Its `code` tells it apart.

/** The bytes are empty, damaged, or in no format that can be decoded. */
export class UnreadableImageError extends InputError {
  readonly code = 'ERR_UNREADABLE_IMAGE';
}

/** The image is over the limit `maxPixels`. */
export class TooManyPixelsError extends InputError {
  readonly code = 'ERR_TOO_MANY_PIXELS';
}

/** The screen or filter was disposed of, before the call or during it. */
export class DisposedError extends InputError {
  readonly code = 'ERR_DISPOSED';
}

/** The screen has `maxQueue` calls pending. Nothing was done, and the call can be made again. */
export class BusyError extends EnvironmentError {
  readonly code = 'ERR_BUSY';
}

/** The call took longer than `timeoutMs`. It says nothing of the image. */
export class TimedOutError extends EnvironmentError {
  readonly code = 'ERR_TIMED_OUT';
}

/** The one shape of message for a bad argument: what was expected, for which name, and what came. */
export function badArgument(name: string, expected: string, received: unknown): InputError {
  const shown = typeof received === 'number' ? String(received) : JSON.stringify(received);
  return new InputError(`Expected ${expected} for ${name}, but received ${shown}.`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A system error's code, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** Words a failed read or write of `path`. `what` says what the file is for, as in "corpus". */
export function fileError(error: unknown, path: string, what: string): Error {
  switch (codeOf(error)) {
    case 'ENOENT':
      return new InputError(`${path}: ${what} not found. Check the path.`);
    case 'ENOTDIR':
    case 'EEXIST':
      return new InputError(`${path}: a file stands where the ${what} needs a folder. Name another path.`);
    case 'EISDIR':
      return new InputError(`${path}: this is a folder, but the ${what} must be a file. Name a file.`);
    case 'EACCES':
    case 'EPERM':
    case 'EROFS':
      return new InputError(`${path}: no permission to use this ${what}. Change its permissions or name another path.`);
    case 'ENOSPC':
    case 'EDQUOT':
      return new EnvironmentError(`${path}: the disk is full. Free some space and run the command again.`, {
        cause: error,
      });
    default:
      return new EnvironmentError(`${path}: cannot use this ${what} (${messageOf(error)}).`, { cause: error });
  }
}
