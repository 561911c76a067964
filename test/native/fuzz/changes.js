/** Ways to spoil a sound call. Each changes little, so that most calls get past the addon's first checks. */
import { types } from 'node:util';
import { FILLS, floats, levels, native } from './recipes.js';

const POWERS = [8, 16, 31, 32, 36, 53].flatMap((bits) => [2 ** bits - 1, 2 ** bits, 2 ** bits + 1]);
const REALS = [-0, 0.5, 1.1e-9, 1e-300, 1e9 - 1, -1e9 + 1, 3e38, 1e300, -1e300, Number.NaN, Infinity, -Infinity];
const NUMBERS = [0, 1, 2, 3, -1, 4097, ...POWERS, ...REALS];

const choose = (choices, pick) => choices[pick % choices.length];
const isPlain = (value) =>
  !types.isProxy(value) && (Array.isArray(value) ? value.length < 100 : value?.constructor === Object);

/** Each value within `whole`, at any depth. Getters are passed over. */
function placesIn(whole) {
  if (!isPlain(whole)) return [];
  return Object.entries(Object.getOwnPropertyDescriptors(whole))
    .filter(([, field]) => field.enumerable && 'value' in field)
    .flatMap(([key, { value }]) => [{ parent: whole, key, value }, ...placesIn(value)]);
}

/** A change of one of the places whose value `fits`. */
const atOne = (fits, change) => (values, where, pick, workshop) => {
  const places = placesIn(values).filter(({ value }) => fits(value));
  if (places.length > 0) change(choose(places, where), { pick, places, workshop });
};

const isNumber = (value) => typeof value === 'number';
const isBytes = (value) => ['graph', 'links', 'codes', 'packed', 'model'].includes(value?.make);
const always = () => true;
const put = ({ parent, key }, value) => Reflect.set(parent, key, value);

/** These come before the values are made, so they reach tensors' shapes and types, and operators' attributes. */
export const RECIPE_CHANGES = {
  nudge: atOne(isNumber, (place, { pick }) => put(place, place.value + choose([-1, 1], pick))),
  number: atOne(isNumber, (place, { pick }) => put(place, choose(NUMBERS, pick))),
  // Sizes that must agree still do.
  everyEqualNumber: atOne(isNumber, ({ value }, { pick, places }) => {
    for (const place of places) if (place.value === value) put(place, choose(NUMBERS, pick));
  }),
  length: atOne(Array.isArray, ({ value }, { pick }) =>
    choose([() => value.pop(), () => value.splice(0), () => value.push(structuredClone(value[0]))], pick)(),
  ),
  fill: atOne(
    (value) => ['tensor', 'packed', 'mapped'].includes(value?.make),
    ({ value }, { pick }) => Object.assign(value, { fill: choose(Object.keys(FILLS), pick) }),
  ),
  damage: atOne(isBytes, ({ value }, { pick }) => {
    const [at, byte] = [(pick >> 6) % choose([16, 48, 600, 50_000], pick), choose([0, 1, 127, 255], pick >> 2)];
    const count = choose([1, 1, 4, 16], pick >> 4);
    value.damage = Array.from({ length: count }, (_, next) => [at + 7 * next, byte]);
  }),
};

const detach = (buffer) => structuredClone(buffer, { transfer: [buffer] });

function bytesAfter(spoil) {
  const bytes = new Uint8Array(new ArrayBuffer(8, { maxByteLength: 8 }), 2, 4);
  spoil(bytes.buffer);
  return bytes;
}

function revoked() {
  const { proxy, revoke } = Proxy.revocable([], {});
  revoke();
  return proxy;
}

const raise = (what) => {
  throw what;
};

/** It claims every field, and throws when one is read. */
const liar = () => new Proxy({}, { has: always, get: () => raise(new Error('No.')) });

const STRANGERS = [
  ...[undefined, null, true, '', '7', 'a\0b', '\ud800', 'x'.repeat(40_000), 1n, Symbol('symbol')].map((it) => () => it),
  () => ({}),
  () => () => {},
  () => Object(1),
  () => Array(2 ** 32 - 1),
  () => new Float32Array(2),
  () => new DataView(new ArrayBuffer(2)),
  () => new Uint8Array(new SharedArrayBuffer(2)),
  () => bytesAfter(detach),
  () => bytesAfter((buffer) => buffer.resize(3)),
  revoked,
  liar,
  (workshop) => workshop.tensor(floats()),
  (workshop) => workshop.tensor(levels(2, 2, 3)),
  (workshop) => workshop.own(native.createIndex(2, 0)),
];

/** What a getter does before it gives the sound value. */
const AMBUSHES = [
  (workshop) => workshop.dispose(),
  (workshop) => workshop.buffers.splice(0).map(detach),
  (workshop) => workshop.buffers.map((buffer) => buffer.resize(0)),
  (workshop) => native.dispose(workshop.tensor(floats(3, 3))),
  (_, parent) => Array.isArray(parent) && Reflect.set(parent, 'length', 0),
  (_, parent) => Array.isArray(parent) && Reflect.set(parent, 'length', 1000),
  ...[() => new Error('No.'), () => undefined, () => 7, revoked, liar].map((what) => () => raise(what())),
];

export const VALUE_CHANGES = {
  stranger: atOne(always, (place, { pick, workshop }) => put(place, choose(STRANGERS, pick)(workshop))),
  alias: atOne(types.isExternal, (place, { pick, places }) => put(place, choose(places, pick).value)),
  disposed: atOne(types.isExternal, ({ value }) => native.dispose(value)),
  proxy: atOne(isPlain, (place) => put(place, new Proxy(place.value, {}))),
  getter: atOne(always, ({ parent, key, value }, { pick, workshop }) => {
    const get = () => {
      choose(AMBUSHES, pick)(workshop, parent);
      return value;
    };
    Object.defineProperty(parent, key, { get });
  }),
};

/** The kinds to draw from. Bytes that the addon parses can go wrong in many ways, so they are damaged more often. */
export function kindsFor(recipes) {
  const kinds = Object.keys({ ...RECIPE_CHANGES, ...VALUE_CHANGES }).filter((kind) => kind !== 'damage');
  return placesIn(recipes).some(({ value }) => isBytes(value)) ? [...kinds, ...kinds.map(() => 'damage')] : kinds;
}
