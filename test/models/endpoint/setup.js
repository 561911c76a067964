import { KEY_VARIABLES } from '../../../dist/models/vlm/endpoint/settings.js';
import { openVisionLanguageModel } from '../../../dist/models/vlm/open.js';
import { serveEndpoint } from '../../helpers/endpoint-server.js';

// Whoever runs the tests may have a real key.
for (const name of KEY_VARIABLES) delete process.env[name];

export function setEnvironment(t, values) {
  Object.assign(process.env, values);
  t.teardown(() => {
    for (const name of Object.keys(values)) delete process.env[name];
  });
}

/** An image whose levels all differ from their neighbours', so that any lossy step would show. */
export function picture(width = 64, height = 64, seed = 0) {
  return {
    width,
    height,
    data: Uint8Array.from({ length: width * height * 3 }, (_, i) => (i * i + 97 * i + seed) % 251),
  };
}

export const prompt = (text = 'What is this?', ...pictures) => ({
  parts: [...(pictures.length > 0 ? pictures : [picture()]).map((image) => ({ image })), { text }],
  maxTokens: 10,
});

export async function open(t, url, choice = {}) {
  const notices = [];
  const onNotice = (notice) => notices.push(notice);
  const model = await openVisionLanguageModel({ model: url, flag: '--generator', ...choice }, { onNotice });
  t.teardown(() => model[Symbol.dispose]());
  return { model, notices };
}

/** A scripted server, and a model opened on it. */
export async function connect(t, script, { choice, ...options } = {}) {
  const server = await serveEndpoint(t, script, options);
  return { server, ...(await open(t, server.url, choice)) };
}

/** A script that gives these replies in turn, and then keeps to the last. */
export const inTurn =
  (...replies) =>
  () =>
    replies.length > 1 ? replies.shift() : replies[0];

/** A reply that waits for `release`. `arrived` resolves once a request is waiting on it. */
export function held(reply = 'ok') {
  const gate = {};
  const released = new Promise((resolve) => Object.assign(gate, { release: resolve }));
  gate.arrived = new Promise((resolve) => {
    gate.script = () => {
      resolve();
      return released.then(() => reply);
    };
  });
  return gate;
}
