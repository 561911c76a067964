import test from 'ava';
import { OutputCache } from '../../dist/models/output-cache.js';
import { Tensor } from '../../dist/native/tensor.js';

function counted(mostBytes) {
  const [cache, computed] = [new OutputCache(mostBytes), []];
  const compute = async (inputs) => {
    const values = await Promise.all(inputs.map(async (input) => (await input.floats())[0]));
    computed.push(values);
    return values.map((value) => Float32Array.of(10 * value));
  };
  const get = async (values, shape = [1, 2]) => {
    const inputs = await Promise.all(values.map((value) => Tensor.of(Float32Array.of(value, 0), shape)));
    return (await cache.get(inputs, compute)).map(([output]) => output);
  };
  return { get, computed };
}

test('equal inputs are computed once, within a batch and after it', async (t) => {
  const { get, computed } = counted(1024);
  t.deepEqual(await get([1, 2, 1]), [10, 20, 10]);
  t.deepEqual(await get([3, 2]), [30, 20]);
  t.deepEqual(await get([2, 3]), [20, 30]);
  await get([2], [2, 1]);
  t.deepEqual(computed, [[1, 2], [3], [2]]);
});

test('the least recently used output goes first, and a batch may be larger than the cache', async (t) => {
  const { get, computed } = counted(2 * 4);
  for (const value of [1, 2, 1, 3, 1, 2]) await get([value]);
  t.deepEqual(computed.flat(), [1, 2, 3, 2]);
  t.deepEqual(await get([1, 4, 5, 6]), [10, 40, 50, 60]);
});
