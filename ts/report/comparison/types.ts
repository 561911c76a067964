export * from '../comparison.js';
