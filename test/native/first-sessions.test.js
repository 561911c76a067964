// Alone in its file, since only a process's first sessions register the fused operators' domain.
import test from 'ava';
import { input } from '../../dist/graph/graph.js';
import { toOnnx } from '../../dist/graph/onnx/write.js';
import { mul } from '../../dist/graph/ops.js';
import { Session } from '../../dist/native/session.js';
import { Tensor } from '../../dist/native/tensor.js';

test('the first sessions of a process can be created at once', async (t) => {
  const factors = [1, 2, 3, 4, 5, 6, 7, 8];
  const x = input([1]);
  const models = factors.map((factor) => toOnnx({ inputs: [x], outputs: [mul(x, factor)] }).bytes);
  const sessions = await Promise.all(models.map((model) => Session.create(model, [])));
  const one = await Tensor.of(Float32Array.of(1));
  const results = await Promise.all(sessions.map(async (session) => (await session.run([[one]]))[0][0].floats()));
  t.deepEqual(
    results.map(([value]) => value),
    factors,
  );
});
