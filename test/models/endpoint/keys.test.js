import test from 'ava';
import { chooseModels, openModels } from '../../../dist/audit/models.js';
import { modelsFor } from '../../../dist/audit/queue/worker-context.js';
import { workerSpecOf } from '../../../dist/audit/queue/worker-options.js';
import { Scope } from '../../../dist/base/scope.js';
import { parseAddress, readCredentials } from '../../../dist/models/vlm/endpoint/settings.js';
import { openJudge } from '../../../dist/screen/judge/judge.js';
import { respond, serveEndpoint } from '../../helpers/endpoint-server.js';
import { connect, prompt, setEnvironment } from './setup.js';

/** Nothing is contacted. */
const credentialsFor = (url, flag = '--generator') => readCredentials({ flag, address: parseAddress(url, flag) }, []);
const keysSeen = ({ listings, requests }) => [
  ...new Set([...listings, ...requests].map(({ headers }) => headers.authorization)),
];

async function askBoth(t, choices) {
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const { generator, captioner } = await openModels(choices, scope, {});
  await generator.ask(prompt());
  await captioner.ask(prompt());
}

test.serial("OPENAI_API_KEY is for OpenAI's own hosts, over HTTPS", async (t) => {
  setEnvironment(t, { OPENAI_API_KEY: 'theirs' });
  for (const url of ['https://api.openai.com', 'https://API.openai.com:443/v1', 'https://eu.api.openai.com/v1']) {
    t.deepEqual(credentialsFor(url).headers(), { authorization: 'Bearer theirs' }, url);
  }
  const others = [
    'http://api.openai.com/v1',
    'https://api.openai.com:8443/v1',
    'https://api.openai.com.gateway.test/v1',
    'https://myapi.openai.com/v1',
    'https://gateway.test/api.openai.com/v1',
    'https://r.openai.azure.com',
  ];
  for (const url of others) t.deepEqual(credentialsFor(url).headers(), {}, url);

  const { server, model } = await connect(t, () => respond(401));
  const message = /Set RAGPROOF_API_KEY, or RAGPROOF_GENERATOR_API_KEY.* OPENAI_API_KEY goes only to https:/;
  await t.throwsAsync(model.ask(prompt()), { message });
  t.deepEqual(keysSeen(server), [undefined]);
});

test.serial("a role's key comes first, then RAGPROOF_API_KEY, then OpenAI's", (t) => {
  const source = () => credentialsFor('https://api.openai.com').source;
  t.regex(credentialsFor('https://api.openai.com').remedy, /^Set OPENAI_API_KEY/);
  for (const name of ['OPENAI_API_KEY', 'RAGPROOF_API_KEY', 'RAGPROOF_GENERATOR_API_KEY']) {
    setEnvironment(t, { [name]: 'key' });
    t.is(source(), `the key in ${name}`);
  }
});

test.serial('a generator, a captioner and a judge each get their own key, and doctor none of them', async (t) => {
  setEnvironment(t, {
    RAGPROOF_GENERATOR_API_KEY: ' g\n',
    RAGPROOF_CAPTIONER_API_KEY: 'c',
    RAGPROOF_VLM_API_KEY: 'j',
  });
  const [generator, captioner, judge] = await Promise.all([1, 2, 3].map(() => serveEndpoint(t)));
  await askBoth(t, chooseModels({ generator: generator.url, captioner: captioner.url }));
  (await openJudge({ vlm: judge.url }))[Symbol.dispose]();
  const { server } = await connect(t, undefined, { choice: { flag: '--endpoint' } });
  const seen = [generator, captioner, judge, server].map(keysSeen);
  t.deepEqual(seen, [['Bearer g'], ['Bearer c'], ['Bearer j'], [undefined]]);
});

test.serial('with two hosts RAGPROOF_API_KEY goes to neither, and a 401 says what to set', async (t) => {
  setEnvironment(t, { RAGPROOF_API_KEY: 'whose', RAGPROOF_GENERATOR_API_KEY: 'g' });
  const [generator, captioner] = [await serveEndpoint(t), await serveEndpoint(t, () => respond(401))];
  await t.throwsAsync(askBoth(t, chooseModels({ generator: generator.url, captioner: captioner.url })), {
    message: /Set RAGPROOF_CAPTIONER_API_KEY\. RAGPROOF_API_KEY is not sent when a command names two hosts/,
  });
  t.deepEqual([generator, captioner].map(keysSeen), [['Bearer g'], [undefined]]);
});

test.serial('a worker keeps each key to its host', async (t) => {
  setEnvironment(t, { OPENAI_API_KEY: 'theirs', RAGPROOF_API_KEY: 'whose', RAGPROOF_CAPTIONER_API_KEY: 'c' });
  const [generator, captioner] = [await serveEndpoint(t), await serveEndpoint(t)];
  const { models } = await workerSpecOf({
    queue: 'redis://127.0.0.1',
    index: 'any',
    generator: generator.url,
    captioner: captioner.url,
  });
  await askBoth(t, modelsFor({ generator: 'own', captioner: 'own' }, models));
  t.deepEqual([generator, captioner].map(keysSeen), [[undefined], ['Bearer c']]);
});

for (const name of ['RAGPROOF_API_KEY', 'RAGPROOF_GENERATOR_API_KEY', 'RAGPROOF_CAPTIONER_API_KEY']) {
  test.serial(`two roles on one host share ${name}`, async (t) => {
    setEnvironment(t, { [name]: 'key' });
    const server = await serveEndpoint(t);
    for (const captionerModel of [undefined, 'another']) {
      await askBoth(t, chooseModels({ generator: server.url, captioner: server.url, captionerModel }));
    }
    t.deepEqual(keysSeen(server), ['Bearer key']);
  });
}

test.serial("Azure gets a key as api-key, and Entra's token as a bearer token", (t) => {
  setEnvironment(t, { RAGPROOF_API_KEY: 'key' });
  t.deepEqual(credentialsFor('https://r.openai.azure.com').headers(), { 'api-key': 'key' });
  for (const url of ['https://gateway.test/openai/deployments/x', 'https://gateway.test/openai/v1']) {
    t.deepEqual(credentialsFor(url).headers(), { 'api-key': 'key', authorization: 'Bearer key' });
  }
  setEnvironment(t, { RAGPROOF_API_KEY: 'eyJa.b.c' });
  t.deepEqual(credentialsFor('https://r.openai.azure.com').headers(), { authorization: 'Bearer eyJa.b.c' });
});
