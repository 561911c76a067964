export * from '../anyattack-decoder.js';
