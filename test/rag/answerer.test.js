import test from 'ava';
import { promptParts } from '../../dist/rag/answerer.js';

const image = { width: 1, height: 1, data: new Uint8Array(3) };
const passages = (...texts) => texts.map((text, id) => ({ id, text }));

test('the image comes first, and each passage that has text takes one line', (t) => {
  t.deepEqual(promptParts('{passages}\nQ: {question}', image, 'Why?', passages('One\ntwo.', '', 'Three.')), [
    { image },
    { text: 'One two.\nThree.\nQ: Why?' },
  ]);
});

test('the image stands where the prompt puts it', (t) => {
  t.deepEqual(promptParts('{question}{image}', image, 'Why?', []), [{ text: 'Why?' }, { image }]);
});

test("users' text stays text", (t) => {
  t.deepEqual(promptParts('{passages}|{question}', image, '{passages} $& {image}', passages("{question} $'")), [
    { image },
    { text: "{question} $'|{passages} $& {image}" },
  ]);
});
