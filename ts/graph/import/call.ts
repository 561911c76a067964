import { at } from '../../base/arrays.js';
import type { Value } from '../graph.js';
import type { FileNode } from '../onnx/read.js';
import { numbersOf } from './fold.js';

/** Builds what one ONNX operator computes. It throws a plain error, whose message is a sentence, where it cannot. */
export type Converter = (call: Call) => Value | readonly Value[];
export type Converters = Readonly<Record<string, Converter>>;

/** One node of a file, with its inputs already imported. Every value is float32, integers and truths included. */
export class Call {
  constructor(
    readonly node: FileNode,
    readonly opset: number,
    readonly inputs: readonly (Value | undefined)[],
    /** Whether an input holds integers or truths in the file. */
    readonly isWhole: (index: number) => boolean,
  ) {}

  get whole(): boolean {
    return this.isWhole(0);
  }

  get x(): Value {
    return this.input(0);
  }

  input(index: number): Value {
    const value = this.inputs[index];
    if (!value) throw new RangeError(`Its input ${index} is missing.`);
    return value;
  }

  all(): Value[] {
    return this.inputs.map((_, index) => this.input(index));
  }

  /** An input that must not depend on the image or the text, if it is given. */
  known(index: number): readonly number[] | undefined {
    const value = this.inputs[index];
    return value && this.required(index);
  }

  required(index: number): readonly number[] {
    const values = numbersOf(this.input(index));
    if (!values) throw new RangeError(`Its input ${index} must be a constant.`);
    return values;
  }

  list(name: string): readonly number[] | undefined {
    return this.node.attributes.get(name)?.numbers;
  }

  number(name: string, fallback: number): number {
    const numbers = this.list(name);
    // Protobuf may leave a zero out.
    return numbers ? (numbers[0] ?? 0) : fallback;
  }

  text(name: string, fallback: string): string {
    return this.node.attributes.get(name)?.text ?? fallback;
  }

  /** An attribute of older opsets that became an input in newer ones. */
  setting(name: string, index: number): readonly number[] | undefined {
    return this.list(name) ?? this.known(index);
  }

  axis(fallback: number): number {
    return axisOf(this.number('axis', fallback), this.x.shape.length);
  }

  /** Refuses an attribute's values other than the given one. */
  only(name: string, supported: number): void {
    const value = this.number(name, supported);
    if (value !== supported) throw unsupported(name, value);
  }

  side(axis: number): number {
    return at(this.x.shape, axis);
  }
}

export function unsupported(name: string, value: string | number): Error {
  return new RangeError(`It is not supported with ${name} = ${value}.`);
}

export function axisOf(axis: number, rank: number): number {
  if (axis < -rank || axis >= rank) throw new RangeError(`There is no axis ${axis} among ${rank}.`);
  return axis < 0 ? axis + rank : axis;
}
