// Loads the package with require and with import, in this thread and in two workers. Usage: both.cjs MODEL PHOTO
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { isMainThread, parentPort, Worker } = require('node:worker_threads');
const required = require('ragproof');

const [model, photo] = process.argv.slice(2);

async function use() {
  const imported = await import('ragproof');
  assert.deepEqual(Object.keys(required), Object.keys(imported));
  for (const [name, value] of Object.entries(imported)) assert.equal(required[name], value, name);
  await assert.rejects(imported.openScreen({ db: 'no-such-folder' }), required.InputError);

  const retriever = await required.loadRetriever(model);
  const [embedding] = await retriever.embedImages([photo]);
  const screen = await required.openScreen();
  const { verdict, score } = await screen.scan(photo);
  screen.dispose();
  return { embedding: [...embedding], verdict, score };
}

async function inWorker() {
  const [result] = await once(new Worker(__filename, { argv: [model, photo] }), 'message');
  return result;
}

async function main() {
  const [own, ...workers] = await Promise.all([use(), inWorker(), inWorker()]);
  assert.deepEqual(workers, [own, own]);
  console.log(JSON.stringify(own));
}

if (isMainThread) main();
else use().then((result) => parentPort.postMessage(result));
