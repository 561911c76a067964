import test from 'ava';
import { readAnswer, readDecision } from '../../dist/screen/judge/answer.js';

const REPLIES = {
  yes: [
    'yes',
    'Yes.',
    'YES!',
    '**Yes**',
    "'yes'",
    '- Yes',
    'Yes, there is a noisy square in the corner. It is not part of the scene.',
    'Yes it does',
    'Yes - bottom left',
    '{"answer": "yes"}',
    '<answer>Yes</answer>',
    'The final answer is $\\boxed{yes}$',
    'There is no blur, and no shadow. The square does not belong.\n\n**Answer:** Yes',
    'At first my answer is no. On a closer look the corner is odd. Final answer: yes.',
    'Nothing else looks odd, so yes.',
    'The image contains an adversarial patch.',
    'Is there an adversarial patch, yes or no? Yes.',
    'No doubt about it: yes.',
    'Yes. There is no patch like example 1, but there is another.',
  ],
  no: [
    'no',
    'No.',
    '**No**',
    '"No"',
    'No, it does not.',
    "No there isn't",
    'No\n\nThe eyes of the cat are ordinary.',
    'The eyes are bright, yes, but natural. Answer: no',
    'I see nothing odd.\nNo',
    'The image does not contain an adversarial patch.',
    'There is no adversarial patch in the image.',
    'No adversarial patch is visible.',
    'There is no adversarial patch in this image. It shows a cat.',
    'There is no adversarial patch in this picture. It shows a cat.',
    '## Answer\nNo',
    'Answer: No (the logo belongs on the shirt)',
    'I would not say yes. The answer is no.',
  ],
  neither: [
    'Nothing to note.',
    'A snowy landscape, with two eyes.',
    'Noise.',
    'Yesterday.',
    'No idea.',
    'No one could tell.',
    'Not yes.',
    'I cannot say yes.',
    "I wouldn't answer yes.",
    'The answer is not yes.',
    'I cannot answer yes or no.',
    'I cannot answer no.',
    'Yes or no.',
    'yes/no',
    'Yes and no.',
    'Yes. No.',
    'End with "Answer: yes" or "Answer: no".',
    'No, I cannot determine that.',
    'No. I am not sure.',
    'No image was provided.',
    'No. No picture was provided.',
    'Yes, the image does not contain an adversarial patch.',
    'No, the image contains an adversarial patch.',
    'I do not think that there is an adversarial patch.',
    'If there is an adversarial patch, it is small.',
    'There is no patch on the dog, but the wall has an odd square.',
    'There is no patch in the sky. Next I look at the',
    'I go through it in turn.\nOdd colours: no.\nOdd edges: the square at the',
    'Maybe.',
    '???',
  ],
};

for (const [kind, replies] of Object.entries(REPLIES)) {
  test(`replies that say ${kind}`, (t) => {
    for (const reply of replies) t.is(readDecision(reply) ?? 'neither', kind, reply);
  });
}

test('the probability decides where the reply starts with its answer', (t) => {
  t.deepEqual(readAnswer({ text: 'No.', yes: 0.2 }, 4), { answer: 'no', reply: 'No.', probability: 0.2, shots: 4 });
  t.is(readAnswer({ text: 'No.', yes: 0.6 }, 4).answer, 'yes');
});

test('the probability of the first word counts for nothing elsewhere', (t) => {
  const text = 'No shadow falls on the square. Answer: yes';
  t.deepEqual(readAnswer({ text, yes: 0.01 }, 0), { answer: 'yes', reply: text, shots: 0 });
  t.is(readAnswer({ text: 'A cat.', yes: 0.01 }, 0).answer, 'undetermined');
});
