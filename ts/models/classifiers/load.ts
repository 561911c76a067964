export * from '../classifier.js';
